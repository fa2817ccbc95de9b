"""Readers for the files that Plait's users bring."""

from plait.io._points import read_points
from plait.io._table import read_table

__all__ = ["read_points", "read_table"]
