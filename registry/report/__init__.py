"""Builds readable reports of diffs, checks and CI runs. The terminal, Markdown and HTML all render the same Report."""
