"""Alembic migrations. `registry.index.migrating` runs them."""
