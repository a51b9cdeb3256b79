"""The registry's use cases, over HTTP."""
