"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "architectures",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("facets", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_architectures")),
        sa.UniqueConstraint("digest", name=op.f("uq_architectures_digest")),
    )
    op.create_table(
        "chunks",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("stored_size", sa.Integer(), nullable=False),
        sa.Column("base_id", ID, nullable=True),
        sa.Column("damaged", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["base_id"], ["chunks.id"], name=op.f("fk_chunks_base_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_chunks")),
        sa.UniqueConstraint("hash", name=op.f("uq_chunks_hash")),
    )
    op.create_index(op.f("ix_chunks_base_id"), "chunks", ["base_id"], unique=False)
    op.create_table(
        "facet_values",
        sa.Column("id", ID, nullable=False),
        sa.Column("term", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_facet_values")),
        sa.UniqueConstraint("term", name=op.f("uq_facet_values_term")),
    )
    op.create_table(
        "log",
        sa.Column("seq", ID, autoincrement=False, nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("model_folded", sa.Text(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("alias", sa.Text(), nullable=True),
        sa.Column("git_commit", sa.Text(), nullable=True),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name=op.f("pk_log")),
    )
    op.create_index(op.f("ix_log_git_commit"), "log", ["git_commit"], unique=False)
    op.create_index(op.f("ix_log_model_folded_seq"), "log", ["model_folded", "seq"], unique=False)
    op.create_table(
        "models",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("name_folded", sa.Text(), nullable=False),
        sa.Column("last_number", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
        sa.UniqueConstraint("name_folded", name=op.f("uq_models_name_folded")),
    )
    op.create_table(
        "needs",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("need", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_needs")),
        sa.UniqueConstraint("digest", name=op.f("uq_needs_digest")),
    )
    op.create_table(
        "operators",
        sa.Column("id", ID, nullable=False),
        sa.Column("domain", sa.Text(), nullable=False),
        sa.Column("op_type", sa.Text(), nullable=False),
        sa.Column("domain_folded", sa.Text(), nullable=False),
        sa.Column("op_type_folded", sa.Text(), nullable=False),
        sa.Column("since_version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_operators")),
        sa.UniqueConstraint(
            "domain", "op_type", "since_version", name=op.f("uq_operators_domain_op_type_since_version")
        ),
    )
    op.create_table(
        "registry",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.CheckConstraint("id = 1", name=op.f("ck_registry_one_row")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_registry")),
    )
    op.create_table(
        "targets",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_targets")),
    )
    op.create_table(
        "tokens",
        sa.Column("name_folded", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("patterns", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("name_folded", name=op.f("pk_tokens")),
        sa.UniqueConstraint("secret", name=op.f("uq_tokens_secret")),
    )
    op.create_table(
        "uploads",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("touched_at", sa.DateTime(), nullable=False),
        sa.Column("outcome", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_uploads")),
    )
    op.create_table(
        "functions",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("domain", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("overload", sa.Text(), nullable=False),
        sa.Column("inputs", sa.JSON(), nullable=False),
        sa.Column("outputs", sa.JSON(), nullable=False),
        sa.Column("nodes", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_functions_architecture_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "position", name=op.f("pk_functions")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "graph_needs",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("need_id", ID, nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("example", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_graph_needs_architecture_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["need_id"], ["needs.id"], name=op.f("fk_graph_needs_need_id")),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "position", name=op.f("pk_graph_needs")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_graph_needs_need_id_architecture_id"), "graph_needs", ["need_id", "architecture_id"], unique=False
    )
    op.create_table(
        "graphs",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("ir_version", sa.BigInteger(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("producer_name", sa.Text(), nullable=False),
        sa.Column("producer_version", sa.Text(), nullable=False),
        sa.Column("producer_folded", sa.Text(), nullable=False),
        sa.Column("domain", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("graph_name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_graphs_architecture_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("architecture_id", "graph", name=op.f("pk_graphs")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "leases",
        sa.Column("upload_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("chunk_id", ID, autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(["chunk_id"], ["chunks.id"], name=op.f("fk_leases_chunk_id")),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name=op.f("fk_leases_upload_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("upload_id", "chunk_id", name=op.f("pk_leases")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_leases_chunk_id"), "leases", ["chunk_id"], unique=False)
    op.create_table(
        "ops",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("operator_id", ID, autoincrement=False, nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_ops_architecture_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["operator_id"], ["operators.id"], name=op.f("fk_ops_operator_id")),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "operator_id", name=op.f("pk_ops")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_ops_operator_id_architecture_id_count"),
        "ops",
        ["operator_id", "architecture_id", "count"],
        unique=False,
    )
    op.create_table(
        "opsets",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("domain", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("domain_folded", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_opsets_architecture_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "domain", name=op.f("pk_opsets")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_opsets_domain_folded_version_architecture_id"),
        "opsets",
        ["domain_folded", "version", "architecture_id"],
        unique=False,
    )
    op.create_table(
        "pending",
        sa.Column("seq", ID, autoincrement=False, nullable=False),
        sa.Column("entry", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["seq"], ["log.seq"], name=op.f("fk_pending_seq")),
        sa.PrimaryKeyConstraint("seq", name=op.f("pk_pending")),
    )
    op.create_table(
        "protections",
        sa.Column("model_id", ID, autoincrement=False, nullable=False),
        sa.Column("alias", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_protections_model_id")),
        sa.PrimaryKeyConstraint("model_id", "alias", name=op.f("pk_protections")),
    )
    op.create_table(
        "signatures",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("direction", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("name_folded", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("pattern", sa.Text(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=True),
        sa.Column("rank", sa.Integer(), nullable=True),
        sa.Column("shape", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_signatures_architecture_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "direction", "position", name=op.f("pk_signatures")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_signatures_name_folded"), "signatures", ["name_folded"], unique=False)
    op.create_table(
        "traits",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("trait", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_traits_architecture_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "trait", name=op.f("pk_traits")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "versions",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("model_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("architecture_id", ID, nullable=True),
        sa.Column("in_use", sa.Boolean(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("parameters", sa.BigInteger(), nullable=False),
        sa.Column("indexer", sa.Integer(), nullable=False),
        sa.Column("pushed_at", sa.DateTime(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("pushed_by", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("description_folded", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.CheckConstraint("NOT (in_use AND deleted_at IS NOT NULL)", name=op.f("ck_versions_deleted_is_not_in_use")),
        sa.ForeignKeyConstraint(["architecture_id"], ["architectures.id"], name=op.f("fk_versions_architecture_id")),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_versions_model_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_versions")),
        sa.UniqueConstraint("model_id", "number", name=op.f("uq_versions_model_id_number")),
    )
    op.create_index(op.f("ix_versions_in_use_architecture_id"), "versions", ["in_use", "architecture_id"], unique=False)
    op.create_index(op.f("ix_versions_parameters_deleted_at"), "versions", ["parameters", "deleted_at"], unique=False)
    op.create_index(op.f("ix_versions_parent"), "versions", ["parent"], unique=False)
    op.create_index(op.f("ix_versions_pushed_at_deleted_at"), "versions", ["pushed_at", "deleted_at"], unique=False)
    op.create_index(
        "ix_versions_search",
        "versions",
        ["architecture_id", "deleted_at", "in_use", "pushed_at", "model_id"],
        unique=False,
    )
    op.create_index(op.f("ix_versions_size_deleted_at"), "versions", ["size", "deleted_at"], unique=False)
    op.create_table(
        "weights",
        sa.Column("architecture_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("dtype", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tensors", sa.BigInteger(), nullable=False),
        sa.Column("parameters", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["architecture_id"], ["architectures.id"], name=op.f("fk_weights_architecture_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("architecture_id", "graph", "dtype", name=op.f("pk_weights")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "aliases",
        sa.Column("model_id", ID, autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("version_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_aliases_model_id")),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], name=op.f("fk_aliases_version_id")),
        sa.PrimaryKeyConstraint("model_id", "name", name=op.f("pk_aliases")),
    )
    op.create_index(op.f("ix_aliases_version_id"), "aliases", ["version_id"], unique=False)
    op.create_table(
        "files",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("path", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("recipe", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], name=op.f("fk_files_version_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version_id", "path", name=op.f("pk_files")),
    )
    op.create_table(
        "metadata",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("key_folded", sa.Text(), nullable=False),
        sa.Column("value_folded", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_metadata_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "graph", "position", name=op.f("pk_metadata")),
    )
    op.create_index(op.f("ix_metadata_key_folded"), "metadata", ["key_folded"], unique=False)
    op.create_table(
        "metrics",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("key_folded", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_metrics_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "key_folded", name=op.f("pk_metrics")),
    )
    op.create_index(
        op.f("ix_metrics_key_folded_value_version_id"), "metrics", ["key_folded", "value", "version_id"], unique=False
    )
    op.create_table(
        "tags",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("key_folded", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("value_folded", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], name=op.f("fk_tags_version_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version_id", "key_folded", name=op.f("pk_tags")),
    )
    op.create_index(
        op.f("ix_tags_key_folded_value_folded_version_id"),
        "tags",
        ["key_folded", "value_folded", "version_id"],
        unique=False,
    )
    op.create_table(
        "tensors",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=False),
        sa.Column("shape", sa.JSON(), nullable=False),
        sa.Column("elements", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("min", sa.Double(), nullable=True),
        sa.Column("max", sa.Double(), nullable=True),
        sa.Column("mean", sa.Double(), nullable=True),
        sa.Column("std", sa.Double(), nullable=True),
        sa.Column("zeros", sa.BigInteger(), nullable=True),
        sa.Column("nans", sa.BigInteger(), nullable=True),
        sa.Column("infs", sa.BigInteger(), nullable=True),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_tensors_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "graph", "position", name=op.f("pk_tensors")),
    )
    op.create_index(
        "ix_tensors_large",
        "tensors",
        ["digest", "version_id"],
        unique=False,
        sqlite_where=sa.text("bytes >= 65536"),
        postgresql_where=sa.text("bytes >= 65536"),
    )
    op.create_table(
        "version_chunks",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("chunk_id", ID, autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(["chunk_id"], ["chunks.id"], name=op.f("fk_version_chunks_chunk_id")),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_version_chunks_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "chunk_id", name=op.f("pk_version_chunks")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_version_chunks_chunk_id"), "version_chunks", ["chunk_id"], unique=False)
    op.create_table(
        "version_graphs",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("doc_string", sa.Text(), nullable=False),
        sa.Column("structure", sa.Text(), nullable=False),
        sa.Column("values_digest", sa.Text(), nullable=False),
        sa.Column("computation", sa.Text(), nullable=False),
        sa.Column("contexts", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_version_graphs_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "graph", name=op.f("pk_version_graphs")),
    )
    op.create_index(
        op.f("ix_version_graphs_structure_version_id"), "version_graphs", ["structure", "version_id"], unique=False
    )
    op.create_table(
        "warnings",
        sa.Column("version_id", ID, autoincrement=False, nullable=False),
        sa.Column("graph", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_warnings_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", "graph", "position", name=op.f("pk_warnings")),
    )
