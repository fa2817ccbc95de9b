"""A map of events as one HTML page, in which they can be explored offline."""

from plait._pickled import publish as _publish
from plait.cytometry.viewer._page import MAX_EVENTS, viewer_page

__all__ = ["MAX_EVENTS", "viewer_page"]

_publish(__name__)
