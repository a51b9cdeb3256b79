"""Provenance, gates, and the `ci` command's work."""
