"""Runs inside the transaction that `registry.index.migrate` holds, so a migration is all or nothing."""

from alembic import context

from registry.index.schema import schema

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=schema,
    version_table="registry_revision",  # not Alembic's default, which another program in the database may use
    transactional_ddl=True,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
