"""Tensors as files, pickles, pictures and printed text."""
