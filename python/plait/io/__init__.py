"""Readers for the files that Plait's users bring, and a writer of FCS files."""

from plait.io._cloud import PointCloud
from plait.io._fcs_write import write_fcs
from plait.io._points import read_points
from plait.io._spillover_file import SpilloverMatrix, read_spillover
from plait.io._table import Table, read_table

__all__ = [
    "PointCloud",
    "SpilloverMatrix",
    "Table",
    "read_points",
    "read_spillover",
    "read_table",
    "write_fcs",
]
