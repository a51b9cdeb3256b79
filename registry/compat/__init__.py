"""A model and a target in, whether it will load out. None of it needs a runtime installed."""
