"""Cytometry, from FCS files to maps and populations."""
