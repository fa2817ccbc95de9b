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
    first=4096,
):
    """The bytes of one data set, whose DATA begins at byte `first`.

    A keyword of None is left out, and `raw` ends TEXT as it is. `header` and `text` are added to
    the DATA offsets that each gives; None gives zeros. A `first` of 58 puts DATA before TEXT, and
    None puts it right after TEXT.
    """
    body = np.asarray(values, "<f4").tobytes() if body is None else body
    given = {"$MODE": "L", "$NEXTDATA": 0}
    given |= {"$DATATYPE": "F", "$BYTEORD": "1,2,3,4", "$PAR": len(names), "$TOT": len(values)}
    for n, name in enumerate(names, 1):
        given |= {f"$P{n}N": name, f"$P{n}B": 32, f"$P{n}R": 1024, f"$P{n}E": "0,0"}

    def text_segment(begin, end):
        places = {"$BEGINDATA": f"{begin:06}", "$ENDDATA": f"{end:06}"}
        pairs = [
            pair for pair in (places | given | (keywords or {})).items() if pair[1] is not None
        ]
        words = [str(word).replace(mark, 2 * mark) for pair in pairs for word in pair]
        return mark.join(["", *words, ""]).encode() + raw

    first = first or 58 + len(text_segment(0, 0))
    span = np.array([first, first + len(body) - 1])
    segment = text_segment(*((0, 0) if text is None else span + text))
    start = 58 + len(body) if first == 58 else 58
    data = (0, 0) if header is None else span + header
    offsets = (start, start + len(segment) - 1, *data, 0, 0)
    head = (f"FCS{version}    " + "".join(f"{offset:8}" for offset in offsets)).encode()
    return (head + body + segment if first == 58 else (head + segment).ljust(first) + body) + after


def integer_fcs(values, names="ABC", keywords=None, dtype="<u2"):
    """A data set of unsigned integers."""
    bits = {f"$P{n + 1}B": 8 * np.dtype(dtype).itemsize for n in range(len(names))}
    keywords = {"$DATATYPE": "I"} | bits | (keywords or {})
    return fcs(values, names, keywords, body=np.asarray(values, dtype).tobytes())
