"""How a text table is laid out, from its first rows. What they leave open is an error."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice, pairwise, takewhile

from plait._files import Text, lines_in
from plait.io._columns import expect_width

COMMENT = re.compile(r"[ \t]*(#(?!N/A|[A-Z/0]+[!?])|//|%)[ \t]*")  # but not Excel's #DIV/0!
EMPTY = re.compile(r'[\s,;|"]*$')
COUNT = re.compile(r"[ \t]*([0-9]{1,18})[\s,;]*$")
_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
MISSING = {
    "",
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "null",
    "NULL",
    "None",
    "nan",
    "NaN",
    *_SPREADSHEET_ERRORS,
}
LABEL_NAME = re.compile(r"(?i)(.*[ _])?(id|name|label|code|desc|description)|point|sample")
NUMBER = re.compile(  # in any style: plain, in groups, or as a spreadsheet formats it
    r"(?i)([-+\u2212(<>$€£]|[$€£] ){0,2}(\d{1,3}([ \xa0\u202f'\u2019.,]\d{3})+([.,]\d+)?|[.,]\d+"
    r"|\d+(\.\d*|,\d+)?|inf(inity)?|nan(\(\w*\))?|1\.#[A-Z]+0*)(e[-+]?\d+)?([ \xa0]?[-)%€])?"
)
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|[kcmµunp]?[msgl]|met(er|re)s?|f(ee)?t|in|deg|%|°C?|a\.u\.")

IsHeader = Callable[[list[str]], bool]


def split(line: str, separator: str) -> list[str]:
    """Returns the fields of `line`. The last ends in a line feed if its quote is not closed."""
    line = line.replace("\t", " ").strip(" ") if separator == " " else line
    fields = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
    expect_width(len(fields))
    return [field.strip(" \t") for field in fields] or [""]


def _filled(fields: list[str]) -> int:
    """How many fields there are, without the empty ones at the end."""
    return next((count for count in range(len(fields), 0, -1) if fields[count - 1]), 0)


def _numbers(fields: Iterable[str]) -> int:
    return sum(NUMBER.fullmatch(field) is not None for field in fields)


def _separator_in(line: str) -> list[str]:
    """The first mark, if any, that lays bare a number and leaves no two in one field."""
    cuts = {mark: split(line[:2000], mark) for mark in ";|\t, "}
    marks = [mark for mark, cut in cuts.items() if len(cut) > 1 and _numbers(cut)]
    for mark in marks:
        rest = (f for f in cuts[mark] if not _numbers([f]) or (mark == "," and " " in f))
        if all(_numbers(re.split(r"[\s,;|]+", field)) < 2 for field in rest):
            return [mark]
    return marks[:1]


class Layout:
    """The layout of `text`, given the options that `read_columns` describes.

    The columns' `names` may be empty. From `first_line` on, a row has at `least` so many fields.
    If `grouped`, the mark that is not `decimal` groups thousands. If `counted`, lone integers
    declare the rows, as in PTS files. If `indexed`, the first column is pandas' unnamed index.
    """

    def __init__(
        self, text: Text, header: int | None, separator: str | None, decimal: str | None,
        is_header: IsHeader | None,
    ) -> None:  # fmt: skip
        self._lines: dict[int, str] = {}  # the first ones that are not empty, by their numbers
        content: dict[int, str] = {}  # those without the comments
        size = 0
        for number, raw in islice(enumerate(lines_in(text), 1), (header or 1) - 1, None):
            size += len(raw)
            if not EMPTY.match(line := raw.decode().rstrip("\r\n")):
                self._lines[number] = line
                content |= {} if COMMENT.match(line) or number == header else {number: line}
            if len(content) == 1000 or (size > 1 << 21 and len(content) >= 8):
                break
        if header and header not in self._lines:
            raise ValueError(f"line {header} is empty, so it cannot be the header")
        votes = Counter(m for line in [*content.values()][:-51:-1] for m in _separator_in(line))
        self.separator = separator or max(votes, key=votes.__getitem__, default="\t")
        self._rows = {number: split(line, self.separator) for number, line in content.items()}
        self._measure()
        self._cut_at(self._find_header(is_header) if header is None else header)
        self.indexed = header is None and not any(self.names) and self._check_top(is_header)
        self.decimal, self.grouped = (decimal, True) if decimal else self._find_decimal()

    def _measure(self) -> None:
        """Takes the table's shape from the sample's last rows, which no title is among."""
        rows = [row for row in reversed(self._rows.values()) if any(map(NUMBER.fullmatch, row))]
        rows = ([row for row in rows if _filled(row) > 1] or rows)[:50]
        self._width = max(Counter(map(len, rows)).items(), key=lambda w: w[1], default=[0])[0]
        rows = [row for row in rows if len(row) == self._width]
        seen = [[f for f in column if f not in MISSING] for column in zip(*rows, strict=True)]
        self._numeric = [c for c, some in enumerate(seen) if 0 < len(some) <= 2 * _numbers(some)]
        if not self._numeric:
            raise ValueError("the file has no rows of numbers")
        self.least = max(map(_filled, rows))

    def _cells(self, row: list[str]) -> list[str]:
        """The fields of `row` where numbers belong, without the empty ones."""
        return [row[place] for place in self._numeric if place < len(row) and row[place]]

    def _names_in(self, number: int) -> list[str]:
        """A header may be a comment, have units as in "x (m)", or leave out R's row names."""
        mark = COMMENT.match(line := self._lines[number])
        line = line[mark.end() :] if mark and line.count(mark[1]) == 1 else line
        line = re.sub(r"(?<=\w)\s+(?=[(\[])", "", line) if self.separator == " " else line
        names = [name.strip() for name in split(line, self.separator)]
        from_r = line[:1] == '"' or (0 not in self._numeric and self.separator in "\t;")
        return ["", *names] if from_r and 1 < len(names) == self.least - 1 else names

    def _may_be_data(self, row: list[str]) -> bool:
        values = any(cell in MISSING or NUMBER.fullmatch(cell) for cell in self._cells(row))
        fits = self.separator != " " or len(row) == self._width
        return _numbers(row[:1]) > 0 or (values and fits)

    def _is_units(self, row: list[str]) -> bool:
        units = [bool(_UNIT.fullmatch(cell)) for cell in self._cells(row) if cell != "-"]
        return (2 * sum(units) > len(units) and not _numbers(row)) or set("".join(row)) == {"-"}

    def _find_header(self, is_header: IsHeader | None) -> int:
        """The line of names, or 0. It lies above the first row that has all of its numbers."""
        rows, lines = self._rows, self._lines
        start = max(rows, key=lambda n: _numbers(self._cells(rows[n])) * self._may_be_data(rows[n]))
        above = {n: self._names_in(n) for n in reversed(lines) if n < start}
        if known := [n for n in above if is_header and is_header(above[n])]:
            return max(known, key=rows.__contains__)
        exact = self.separator == " " or is_header  # then words of another width are a title
        wide = [n for n in above if len(above[n]) == self._width or (n in rows and not exact)]
        wide = [n for n in wide if _filled(above[n]) >= min(self.least, 2)]
        words = [n for n in wide if self._cells(above[n]) and not self._may_be_data(above[n])]
        if not (named := [n for n in words if n in rows]):  # then the last comment may hold them
            return next((n for n in islice(above, 1) if n in words and not is_header), 0)
        header = named[1] if named[1:] and self._is_units(above[named[0]]) else named[0]
        # A line above is a title if it is narrower, has a sentence's commas, or stands apart.
        apart = header - 1 not in lines and header + 1 in lines
        for line in (n for n in wide if n < header and n in rows and not apart):
            prose = lines[line].count(", ") > lines[start].count(", ")
            if _filled(above[header]) <= _filled(above[line]) <= self._width and not prose:
                raise ValueError(f"lines {line} and {header} may both hold the names; give header")
        return header

    def _cut_at(self, header: int) -> None:
        """Takes the names from that line, and passes over the units below it or the titles."""
        names, width = self._names_in(header) if header else [""] * self._width, self._width
        if len(names) < self.least or _filled(names) > width:
            fault = f"the header names {len(names)} columns, but the rows have {width}"
            raise ValueError(f"line {header}: {fault}; check them, or give header or separator")
        self.names, self.least = (names + [""] * width)[:width], max(self.least, _filled(names))
        rows, below = self._rows, [number for number in self._rows if number > header]
        titles = takewhile(lambda n: not self._may_be_data(rows[n]), [] if header else below)
        skipped = [n for n in titles if _filled(rows[n]) != self.least]
        skipped += [n for n in below[:1] if header and self._is_units(rows[n])]
        self.first_line = max([header, *skipped]) + 1
        kept = [n for n in below if n >= self.first_line][: 2 + 20_000 // width]  # for speed
        self._rows = {n: rows[n] for n in kept}
        self.counted = self.least > 1 and bool(COUNT.match(self._lines[min(self._rows)]))

    def _check_top(self, is_header: IsHeader | None) -> bool:
        """Refuses a first row whose numbers may be names. Skips pandas' header, and says so."""
        (line, top), *rest = self._rows.items()
        counting, cells = [str(place) for place in range(len(top))], self._cells(top)
        if rest and top == ["", *counting[:-1]]:
            self.first_line = line + 1
            return True
        # Numbers that serve as names, such as wavelengths or years, are whole and ascend.
        steps = {
            float(b) - float(a) for a, b in pairwise(cells if "".join(cells).isdecimal() else [])
        }
        whole = [cell.lstrip("-").isdecimal() for _, row in rest for cell in self._cells(row)]
        unlike = min(steps, default=0) > 0 and 2 * sum(whole) < len(whole)
        regular = top == counting or (len(steps) == 1 and len(cells) > 2 and not is_header)
        labelled = 0 not in self._numeric and any(row[0] for _, row in rest) and not is_header
        heading = unlike or steps == {1} or not top[0] or LABEL_NAME.fullmatch(top[0])
        if (unlike and regular) or (labelled and heading):
            raise ValueError(f"line {line} may be a header or a row; give header")
        return False

    def _find_decimal(self) -> tuple[str, bool]:
        """The decimal mark, and whether a value such as 1,234.5 shows that the other one groups."""
        rows, shown, doubtful, grouping = self._rows.items(), {}, [], set[str]()
        cells = [(n, c, r[c]) for n, r in rows for c in self._numeric if _numbers(r[c : c + 1])]
        for line, place, field in cells:
            marks = re.sub("[^.,]", "", field.replace(".#", ""))
            if re.fullmatch(r"\D?[1-9]\d{0,2}(,\d{3}|(\.\d{3})+)", field):
                doubtful.append((line, place, field, marks))
            elif marks:
                shown["." if marks.endswith(",,") else marks[-1]] = f"line {line} has {field!r}"
            grouping.update(marks[:-1])
        if len(shown) == 2:
            raise ValueError(f"the decimal marks differ: {shown[',']}, but {shown['.']}")
        commas = self.separator == ";" and any(marks == "," for *_, marks in doubtful)
        decimal = next(iter(shown), "," if commas else ".")
        # A writer that gives 975 without decimals would not give 1.200 with them.
        whole = {place for _, place, field in cells if field.isdigit() and field != "0"}
        for line, place, field, marks in [] if shown else doubtful:
            if marks != decimal or (place in whole and field.endswith("0")):
                raise ValueError(f"line {line}: {field} may be decimals or thousands; give decimal")
        return decimal, bool(grouping - {decimal})
