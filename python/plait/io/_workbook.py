"""Excel workbooks. People lay a sheet out as they do a text table, so it is read as one."""

import warnings
from pathlib import Path

from plait._extras import require
from plait._files import parsing
from plait.io._text_layout import NUMBER


def _is_number(cell: object) -> bool:
    return NUMBER.fullmatch(str(cell).strip()) is not None


def sheet_as_text(path: Path, sheet: int | None, decimal: str) -> bytes:
    """Reads one of the sheets that have numbers.

    Args:
        path: The .xlsx file.
        sheet: Which of those sheets, from 0. None gives the first, and warns of any others.
        decimal: The mark of any numbers that were typed as text. Stored numbers get it too.

    Returns:
        The sheet's cells, with tabs between them.
    """
    pandas = require("pandas", "tables")
    require("openpyxl", "tables")
    with parsing("xlsx"):
        book = pandas.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    names = [name for name, cells in book.items() if any(map(_is_number, cells.to_numpy().flat))]
    if not names:
        raise ValueError("no sheet has a number")
    if (sheet or 0) >= len(names):
        raise ValueError(f"it has {len(names)} sheets with numbers, so no sheet {sheet}")
    if sheet is None and len(names) > 1:
        warnings.warn(f"{path} holds several sheets; only {names[0]!r} is read", stacklevel=4)

    def text(cell: object) -> str:
        is_real = isinstance(cell, float)
        return str(cell).replace(".", decimal) if is_real else " ".join(str(cell).split())

    cells = book[names[sheet or 0]].map(text)
    return str(cells.to_csv(sep="\t", header=False, index=False)).encode()
