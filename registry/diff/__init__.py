"""Compares two models: their files, interfaces, graphs and weights."""
