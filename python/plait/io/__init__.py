"""Readers for the files that Plait's users bring."""

from plait.io._points import read_points

__all__ = ["read_points"]
