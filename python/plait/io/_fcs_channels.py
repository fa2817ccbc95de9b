"""What the channels of an FCS file measure, as their names and labels show it."""

import re
from enum import Enum

from plait.io._fcs_text import Keywords


class Kind(Enum):
    """What a channel measures. Only scatter and markers describe the cell."""

    CLOCK = "clock"
    BOOKKEEPING = "bookkeeping"
    SCATTER = "scatter"
    MARKER = "marker"


# No letter follows a clock's "Time", since "Timer" and "TIMELESS" are proteins.
_PATTERNS = {
    Kind.CLOCK: r"time(stamp|[^a-z].*)?|hdr-tm?",
    Kind.BOOKKEEPING: r"hdr-.*|(event|cell)[_ ]?length|center|offset|width|residual|beaddist"
    r"|(embedsom[123]|landmark|cluster)(_\d+)?",
    Kind.SCATTER: r"[fs]s(c.*|[ _-].*)?",
}
_MASS_CYTOMETER = re.compile(r"cytof(?!lex)|dvssciences|helios", re.IGNORECASE)
_MASS_CHANNEL = re.compile(r"[A-Z][a-z]?[0-9]{2,3}\)?D[id]\b|(?i:^(event|cell)[_ ]?length$)")


def labels_of(keywords: Keywords, count: int) -> list[str]:
    """Finds the labels, $PnS, which usually name each detector's marker.

    Args:
        keywords: Those of the data set.
        count: The number of its channels.

    Returns:
        A label for each channel, which is empty if it has none.
    """
    return [keywords.get(f"p{n + 1}s", "") for n in range(count)]


def channel_kind(name: str, label: str) -> Kind:
    """Tells what a channel measures.

    Args:
        name: Its $PnN, in any letter case.
        label: Its $PnS, in any letter case.

    Returns:
        The first kind that either shows, or else a marker.
    """
    for kind, pattern in _PATTERNS.items():
        if any(re.fullmatch(pattern, word.lower()) for word in (name, label)):
            return kind
    return Kind.MARKER


def is_mass_cytometry(names: list[str], keywords: Keywords) -> bool:
    """Tells mass cytometry from flow cytometry.

    Args:
        names: Those of the channels.
        keywords: Those of the data set.

    Returns:
        Whether $CYT names a mass cytometer, or a channel is one that only those have: an isotope,
        as in Ir191Di, or the length of an event.
    """
    return bool(_MASS_CYTOMETER.search(keywords.get("cyt", ""))) or any(
        map(_MASS_CHANNEL.search, names)
    )
