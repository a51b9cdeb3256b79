"""Matches the tensors of two graphs, and measures how far they moved."""
