"""Predicts whether a model will load on a target, without needing a runtime installed."""
