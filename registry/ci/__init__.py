"""Provenance, gates, and the `ci` command, which starts in review.py."""
