"""The request handlers, one module for each feature."""
