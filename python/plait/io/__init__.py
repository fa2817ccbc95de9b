"""Readers for the files that Plait's users bring."""

from plait.io._cloud import PointCloud
from plait.io._points import read_points
from plait.io._table import Table, read_table

__all__ = ["PointCloud", "Table", "read_points", "read_table"]
