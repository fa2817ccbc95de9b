"""Plait's benchmarks: python -m bench --help."""
