"""A map of events as one HTML page, in which they can be explored offline."""
