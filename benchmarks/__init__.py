"""Benchmarks beside MLflow and Polygraphy. Run `make bench`; docs/benchmarks.md has the method."""
