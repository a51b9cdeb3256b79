"""Matches the nodes of two graphs, and lists what changed."""
