"""Alembic migrations. `registry.index.migrate` runs them."""
