"""Writes FCS files, with the faults that instruments' files have."""

import numpy as np

VALUES = np.array([[1, 20, 300], [4, 50, 600], [7, 80, 900], [0, 255, 1023]], np.float32)


def fcs(
    values=VALUES,
    names="ABC",
    keywords=None,
    *,
    body=None,
    version="3.1",
    mark="/",
    raw=b"",
    header=(0, 0),
    text=(0, 0),
    after=b"",
):
    """A keyword of None is left out, and `raw` ends TEXT as it is. `header` and `text` are added to
    the DATA offsets that each gives; None gives zeros."""
    body = np.asarray(values, "<f4").tobytes() if body is None else body
    first = 4096
    span = np.array([first, first + len(body) - 1])
    begin, end = (0, 0) if text is None else span + text
    given = {"$BEGINDATA": begin, "$ENDDATA": end, "$MODE": "L", "$NEXTDATA": 0}
    given |= {"$DATATYPE": "F", "$BYTEORD": "1,2,3,4", "$PAR": len(names), "$TOT": len(values)}
    for n, name in enumerate(names, 1):
        given |= {f"$P{n}N": name, f"$P{n}B": 32, f"$P{n}R": 1024, f"$P{n}E": "0,0"}
    pairs = [pair for pair in (given | (keywords or {})).items() if pair[1] is not None]
    words = [str(word).replace(mark, 2 * mark) for pair in pairs for word in pair]
    segment = mark.join(["", *words, ""]).encode() + raw
    offsets = (58, 57 + len(segment), *((0, 0) if header is None else span + header), 0, 0)
    head = f"FCS{version}    " + "".join(f"{offset:8}" for offset in offsets)
    return (head.encode() + segment).ljust(first) + body + after
