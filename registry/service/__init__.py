"""The registry's use cases, one module each."""
