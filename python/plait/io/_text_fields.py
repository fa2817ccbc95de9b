"""The fields of a text table's lines: what separates them, and how their numbers are written."""

import csv
import re
from collections import Counter
from typing import NamedTuple, NoReturn

from plait.io._columns import expect_width

SPACES = " "
MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "nan", "NaN", "NAN", "-nan", "-NaN", "+nan"]
)
# A row may begin with a spreadsheet's error value, such as #DIV/0! or #NAME?, which is no comment.
COMMENT = re.compile(r"[ \t]*(#(?!N/A|[A-Z/0]+[!?])|//|%)[ \t]*")
IGNORED_LINE = re.compile(rf'[\s,;|"]*$|{COMMENT.pattern}')
COUNT_LINE = re.compile(r"[ \t]*([0-9]{1,18})[\s,;]*$")
NUMBER = re.compile(
    r"[-+]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.I | re.A
)

_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# As a spreadsheet shows a number: in groups, in brackets, or with a sign of its own.
_FORMATTED = re.compile(
    r"[-+\u2212(<>$€£]{0,2} ?(\d{1,3}([\s'\u2019.,]\d{3})+|\d+)([.,]\d+)?\s?[-)%€]?"
)
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}([,.'\u2019\u00a0\u202f])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?"
)
MINUS = "\u2212"  # as spreadsheets write it in some languages


class Row(NamedTuple):
    number: int
    text: str
    fields: list[str]


def split(line: str, delimiter: str) -> list[str]:
    line = line.replace("\t", " ").strip(" \n") if delimiter == SPACES else line.rstrip("\n")
    if '"' not in line:
        fields = re.split(" +", line) if delimiter == SPACES else line.split(delimiter)
    else:
        try:
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"not a table of numbers ({error})") from None
    expect_width(len(fields))
    return [field.strip(" \t") for field in fields]


def is_number(field: str) -> bool:
    return NUMBER.fullmatch(field) is not None


def is_like_number(field: str) -> bool:
    return is_number(field) or _FORMATTED.fullmatch(field[:40]) is not None


def plain_number(field: str, grouping: str) -> str:
    """Without the mark between its thousands, if that stands where it should."""
    field = field.replace(MINUS, "-")
    grouped = _GROUPED.fullmatch(field)
    return field.replace(grouping, "") if grouped and grouped[1] == grouping else field


def find_delimiter(lines: list[str]) -> str:
    """Each line votes for the first mark that lays bare a number and leaves no two in one field."""

    def hides_numbers(field: str, mark: str) -> bool:
        if is_number(field) or (mark != "," and is_like_number(field)):
            return False
        return sum(map(is_number, re.split(r"[\s,;|]+", field))) > 1

    votes: Counter[str] = Counter()
    for line in reversed(lines[-50:]):
        cuts = {mark: split(line[:2000], mark) for mark in (";", "|", "\t", ",", SPACES)}
        marks = [m for m, cut in cuts.items() if len(cut) > 1 and any(map(is_like_number, cut))]
        clean = [m for m in marks if not any(hides_numbers(field, m) for field in cuts[m])]
        votes.update((clean or marks)[:1])
    return votes.most_common(1)[0][0] if votes else "\t"


def _refuse_mark(line: int, field: str, beside: str = "") -> NoReturn:
    raise ValueError(
        f"line {line}: the {'comma' if ',' in field else 'point'} in {field[:40]!r} may mark "
        f"decimals or thousands{beside}; save the file with decimal points and no thousands "
        "separators"
    )


def find_marks(rows: list[Row], numeric: list[bool], delimiter: str) -> tuple[str, str]:
    """The decimal mark, and that between thousands if a value such as 1,234.5 shows one."""
    cells = [
        (row.number, column, plain_number(field, ""))
        for row in rows
        for column, (field, wanted) in enumerate(zip(row.fields, numeric, strict=False))
        if wanted
    ]
    telling = (_GROUPED.fullmatch(field) for *_, field in cells if not is_number(field))
    grouping = next((found[1] for found in telling if found), "")
    if grouping == "." and delimiter != ";" and not any("," in field for *_, field in cells):
        grouping = ""  # 1.234.567 is more likely a slip among decimal points
    if grouping in (",", "."):
        return ("." if grouping == "," else ","), grouping
    cells = [(line, column, plain_number(field, grouping)) for line, column, field in cells]
    numbers = [cell for cell in cells if is_number(cell[2])]
    commas, points = ([cell for cell in numbers if mark in cell[2]] for mark in ",.")
    if commas and points:
        _refuse_mark(*commas[0][::2], f", since line {points[0][0]} has {points[0][2][:40]!r}")
    if not grouping and all(_THOUSANDS.fullmatch(field) for *_, field in commas + points):
        if commas and delimiter != ";":
            _refuse_mark(*commas[0][::2])
        # A writer that gives 975 without decimals would not give 1.200 with them.
        whole = {column for _, column, field in numbers if field.isdigit() and field != "0"}
        for line, column, field in commas + points:
            if column in whole and field.endswith("0"):
                _refuse_mark(line, field)
    return ("," if commas else "."), grouping
