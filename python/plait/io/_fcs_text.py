"""The HEADER and TEXT segments of an FCS data set, and where they say its DATA lies."""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

Keywords = dict[str, str]

HEADER_BYTES = 58
_GAP_BYTES = 4096  # how much of a gap after TEXT is read, to see whether it is padding
MOST_IN_HEADER = 99_999_999  # past it the HEADER gives 0 for an offset, or some writers this number
_STANDARD_KEY = re.compile(r"\$[A-Za-z][A-Za-z0-9]+")


class Span(NamedTuple):
    """A segment's first and last byte, as the standard counts them."""

    first: int
    last: int

    @property
    def size(self) -> int:
        """The number of bytes."""
        return self.last - self.first + 1


def number(keywords: Keywords, key: str, default: int | None = None) -> int:
    """Reads a keyword that holds a whole number.

    Args:
        keywords: Those of the data set.
        key: The keyword, in lower case and without "$".
        default: What a missing or empty one gives. With None, that is an error.

    Returns:
        The number.
    """
    text = keywords.get(key, "")
    if not text and default is not None:
        return default
    if not text:
        raise ValueError(f"not a valid FCS file: the keyword ${key.upper()} is missing")
    found = re.fullmatch(r"\+?([0-9]{1,30})([.,]0*)?", text)
    if not found:
        raise ValueError(f"the keyword ${key.upper()} must be a whole number, got {text[:40]!r}")
    return int(found[1])


def data_type(keywords: Keywords, channel: int) -> str:
    """Reads how a channel is stored.

    Args:
        keywords: Those of the data set.
        channel: The channel's number, from 1.

    Returns:
        "I" for integers, "F" for floats, "D" for doubles, or "A" for ASCII.
    """
    kind = (keywords.get(f"p{channel}datatype") or keywords.get("datatype", "")).upper()
    if kind not in ("I", "F", "D", "A"):
        raise ValueError(f"$DATATYPE must be I, F, D or A, got {kind[:40]!r}")
    return kind


def _parse(segment: bytes) -> Keywords:
    """The keywords of a TEXT segment.

    Two delimiters are an empty value after a key, and one escaped delimiter within a value.
    """
    mark = segment[:1]
    pattern = rb"([^D]*)D((?:[^D]|DD)*)(D|\Z)".replace(b"D", b"\\x%02x" % segment[0])
    body = segment[1:].rstrip(b" \0\r\n".replace(mark, b""))
    pairs: list[list[str]] = []
    place = 0
    match = re.compile(pattern).match
    while found := match(body, place):
        raw = found[2] if found[3] else found[2].removesuffix(2 * mark)
        key, value = (
            part.decode(errors="replace") for part in (found[1], raw.replace(2 * mark, mark))
        )
        if pairs and not key.startswith("$") and _STANDARD_KEY.fullmatch(value):
            # The last value held a delimiter that was not escaped, and this is its tail.
            pairs[-1][1] += mark.decode(errors="replace") + key
            place = found.start(2)
        else:
            pairs.append([key.strip().lower(), value])
            place = found.end()
    pairs.sort(key=lambda pair: pair[0].startswith("$"))  # so that the standard's keys win
    return {key.replace("$", ""): value.strip(" \0\t\r\n") for key, value in pairs if key}


class DataSet:
    """One data set of an FCS file: its keywords, and the places of its segments.

    Args:
        file: The open file.
        base: The byte at which the data set begins. Its offsets count from there.
    """

    def __init__(self, file: BinaryIO, base: int) -> None:
        self.file = file
        self.base = base
        self.size = file.seek(0, 2) - base
        header = self.read(0, HEADER_BYTES)
        if not header.startswith(b"FCS"[: len(header)]):
            raise ValueError(f"not an FCS file: it begins with {header[:6]!r}")
        self.expect(HEADER_BYTES, "HEADER")
        if header[3:5] not in (b"2.", b"3."):
            raise ValueError(f"only FCS 2.0 to 3.2 can be read, got {header[:6]!r}")
        fields = [header[at : at + 8].strip(b" \0") or b"0" for at in range(10, 42, 8)]
        first, last, data_first, data_last = (int(f) if f.isdigit() else 0 for f in fields)
        if not 42 <= first < last:
            raise ValueError("not a valid FCS file: its HEADER does not say where TEXT lies")
        self.expect(last, "TEXT")
        self.text = Span(first, last)
        self.header_data = Span(data_first, data_last)
        overlaps = data_first == last
        self.keywords = _parse(self.read(first, self.text.size - overlaps))

        more = Span(*(self._offset(key) for key in ("beginstext", "endstext")))
        # Some instruments keep other things there, such as a zip file.
        if more.first and more.size > 1 and self.read(more.first, 1) == self.read(first, 1):
            self.expect(more.last, "supplemental TEXT")
            self.keywords = _parse(self.read(more.first, more.size)) | self.keywords

    def read(self, first: int, count: int) -> bytes:
        """Returns `count` bytes from offset `first`, or as many of them as the file has."""
        if first >= self.size:
            return b""
        self.file.seek(self.base + first)
        return self.file.read(max(min(count, self.size - first), 0))

    def expect(self, end: int, segment: str) -> None:
        """Refuses a file that stops before the offset `end`, which `segment` needs."""
        if end > self.size:
            raise ValueError(
                f"truncated FCS file: its {segment} segment needs {self.base + end} bytes, "
                f"but it has {self.base + self.size}"
            )

    def _offset(self, key: str) -> int:
        text = self.keywords.get(key, "")
        return int(text) if re.fullmatch("[0-9]{1,30}", text) else 0

    def next_base(self) -> int | None:
        """Returns the byte at which the next data set begins, or None after the last."""
        offset = self._offset("nextdata")
        return self.base + offset if offset and self.read(offset, 3) == b"FCS" else None

    def stated_spans(self) -> list[Span]:
        """Returns where DATA lies, by the HEADER and by TEXT."""
        text = Span(self._offset("begindata"), self._offset("enddata"))
        header = self.header_data
        if header.last in (0, MOST_IN_HEADER) and text.first:
            return [text]
        return list(dict.fromkeys(span for span in (header, text) if span.first))

    def _is_clear(self, first: int, size: int) -> bool:
        """Whether those bytes lie after TEXT or, as in LMD files, between the HEADER and TEXT."""
        return first >= self.text.last or HEADER_BYTES <= first <= self.text.first - size

    def locate(self, size: int | None) -> Span:
        """Returns the DATA segment, which should hold `size` bytes if that is known."""
        spans = [span for span in self.stated_spans() if size or span.size > 0]
        if not spans:
            raise ValueError("not a valid FCS file: neither HEADER nor TEXT says where DATA lies")

        def plausibility(span: Span) -> tuple[bool, ...]:
            """The signs that a span is right. The first that tells two spans apart decides."""
            needed = size or span.size - 1
            whole = span.first + needed <= self.size
            return (
                self._is_clear(span.first, needed),
                span.size == size,
                span.size - 1 == size,
                whole,
            )

        best = max(map(plausibility, spans))
        spans = [span for span in spans if plausibility(span) == best]
        early, late = min(spans), max(spans)
        # Only padding lies between TEXT and DATA, so anything else right after TEXT is DATA.
        gap = self.read(early.first, min(late.first - early.first, _GAP_BYTES))
        if early.first == self.text.last + 1 and gap.strip(
            b" \0\r\n" + self.read(self.text.first, 1)
        ):
            spans = [early]
        if len({span.first for span in spans}) > 1:
            raise ValueError(
                f"HEADER says that DATA begins at byte {spans[0].first} and TEXT says "
                f"{spans[1].first}, and nothing shows which is right; export the file again"
            )
        if not self._is_clear(spans[0].first, size or spans[0].size - 1):
            raise ValueError("not a valid FCS file: its DATA overlaps its HEADER or TEXT")
        return spans[0]


def data_sets(file: BinaryIO) -> Iterator[DataSet]:
    """Follows $NEXTDATA through a file.

    Args:
        file: The open file.

    Yields:
        Each of its data sets, in order.
    """
    base: int | None = 0
    while base is not None:
        data = DataSet(file, base)
        yield data
        base = data.next_base()
