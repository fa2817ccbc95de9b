"""The HEADER and TEXT segments of an FCS data set, and where they say its DATA lies."""

import re
from typing import BinaryIO, NamedTuple

Keywords = dict[str, str]

_HEADER_BYTES = 58
_TOO_LARGE = 99_999_999  # what some writers put in the HEADER, in place of 0, past 100 MB
_STANDARD_KEY = re.compile(r"\$[A-Za-z][A-Za-z0-9]+")


class Span(NamedTuple):
    """The first and last byte, as the standard counts them."""

    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


def number(keywords: Keywords, key: str, default: int | None = None) -> int:
    text = keywords.get(key, "")
    if not text and default is not None:
        return default
    if not text:
        raise ValueError(f"not a valid FCS file: the keyword ${key.upper()} is missing")
    found = re.fullmatch(r"\+?([0-9]{1,30})([.,]0*)?", text)
    if not found:
        raise ValueError(f"the keyword ${key.upper()} must be a whole number, got {text[:40]!r}")
    return int(found[1])


def _parse(segment: bytes) -> Keywords:
    """Two delimiters are an empty value after a key, and one escaped delimiter within a value."""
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
    """One data set, which begins `base` bytes into the file. Its offsets count from there."""

    def __init__(self, file: BinaryIO, base: int) -> None:
        self.file = file
        self.base = base
        self.size = file.seek(0, 2) - base
        header = self.read(0, _HEADER_BYTES)
        if not header.startswith(b"FCS"[: len(header)]):
            raise ValueError(f"not an FCS file: it begins with {header[:6]!r}")
        self.expect(_HEADER_BYTES, "HEADER")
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
        if first >= self.size:
            return b""
        self.file.seek(self.base + first)
        return self.file.read(max(min(count, self.size - first), 0))

    def expect(self, end: int, segment: str) -> None:
        if end > self.size:
            raise ValueError(
                f"truncated FCS file: its {segment} segment needs {self.base + end} bytes, "
                f"but it has {self.base + self.size}"
            )

    def _offset(self, key: str) -> int:
        text = self.keywords.get(key, "")
        return int(text) if re.fullmatch("[0-9]{1,30}", text) else 0

    def next_base(self) -> int | None:
        offset = self._offset("nextdata")
        return self.base + offset if offset and self.read(offset, 3) == b"FCS" else None

    def stated_spans(self) -> list[Span]:
        """Where DATA lies, by the HEADER and by TEXT."""
        text = Span(self._offset("begindata"), self._offset("enddata"))
        header = self.header_data
        if header.last in (0, _TOO_LARGE) and text.first:
            return [text]
        return list(dict.fromkeys(span for span in (header, text) if span.first))

    def locate(self, size: int | None) -> Span:
        """The DATA segment, which should hold `size` bytes if that is known."""
        spans = [span for span in self.stated_spans() if size or span.size > 0]
        if not spans:
            raise ValueError("not a valid FCS file: neither HEADER nor TEXT says where DATA lies")

        def plausibility(span: Span) -> tuple[bool, ...]:
            """Where the two disagree, the first of these that tells them apart decides."""
            whole = span.first + (size or span.size - 1) <= self.size
            return span.first >= self.text.last, span.size == size, span.size - 1 == size, whole

        best = max(map(plausibility, spans))
        spans = [span for span in spans if plausibility(span) == best]
        if len({span.first for span in spans}) > 1:
            raise ValueError(
                f"HEADER says that DATA begins at byte {spans[0].first} and TEXT says "
                f"{spans[1].first}, and nothing shows which is right; export the file again"
            )
        if spans[0].first < self.text.last:
            raise ValueError("not a valid FCS file: its DATA begins inside its TEXT")
        return spans[0]
