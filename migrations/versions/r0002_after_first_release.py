"""Everything that the schema has gained since release 0.2.0."""

import struct
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_formats()
    _add_graph_details()
    _add_max_parameters()
    _add_descriptions()
    _add_yanks()
    _add_webhooks()
    _add_search_counts()
    _add_packed_ops()
    large = sa.text("bytes >= 65536")
    op.create_index("ix_tensors_statistics", "tensors", ["elements", "std"], sqlite_where=large, postgresql_where=large)


def _add_formats() -> None:
    """Every graph so far is ONNX, so every architecture gains that facet value."""
    op.add_column("graphs", sa.Column("format", sa.Text(), nullable=False, server_default="onnx"))
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT id FROM architectures LIMIT 1")) is None:
        return
    op.execute("INSERT INTO facet_values (term) VALUES ('format:onnx')")
    term = connection.scalar(sa.text("SELECT id FROM facet_values WHERE term = 'format:onnx'"))
    architectures = sa.table("architectures", sa.column("facets", sa.LargeBinary))
    longer = architectures.c.facets.op("||")(sa.literal(struct.pack("<I", term), sa.LargeBinary))
    op.execute(architectures.update().values(facets=sa.cast(longer, sa.LargeBinary)))


def _add_graph_details() -> None:
    op.add_column("graphs", sa.Column("labels", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("graphs", sa.Column("packed", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("graphs", sa.Column("forest", sa.JSON(none_as_null=True)))
    # A build between the releases kept findings in another form. `reindex --outdated` reads its versions again.
    op.execute("UPDATE versions SET indexer = 1 WHERE indexer > 1")


def _add_max_parameters() -> None:
    op.add_column("versions", sa.Column("max_parameters", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE versions SET max_parameters = coalesce(("
        "SELECT sum(weights.parameters) FROM weights WHERE weights.architecture_id = versions.architecture_id "
        "GROUP BY weights.graph ORDER BY 1 DESC LIMIT 1), 0)"
    )
    op.drop_index("ix_versions_parameters_deleted_at", "versions")
    op.create_index("ix_versions_max_parameters_deleted_at", "versions", ["max_parameters", "deleted_at"])


def _add_search_counts() -> None:
    op.add_column("architectures", sa.Column("live_versions", sa.Integer(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE architectures SET live_versions = ("
        "SELECT count(*) FROM versions WHERE architecture_id = architectures.id AND deleted_at IS NULL)"
    )
    op.create_index("ix_architectures_id_live_versions", "architectures", ["id", "live_versions"])
    op.create_index("ix_versions_by_id", "versions", ["id", "deleted_at", "in_use", "architecture_id"])
    op.drop_index("ix_versions_in_use_architecture_id", "versions")
    op.create_index("ix_versions_in_use", "versions", ["in_use", "architecture_id", "indexer"])
    op.create_index("ix_versions_indexer", "versions", ["indexer"])
    deleted = sa.text("deleted_at IS NOT NULL")
    op.create_index("ix_versions_trash", "versions", ["id"], sqlite_where=deleted, postgresql_where=deleted)
    op.drop_index("ix_graph_needs_need_id_architecture_id", "graph_needs")
    op.create_index(
        "ix_graph_needs_need_id_architecture_id_count", "graph_needs", ["need_id", "architecture_id", "count"]
    )


def _add_packed_ops() -> None:
    op.add_column("architectures", sa.Column("packed_ops", sa.LargeBinary()))
    connection = op.get_bind()
    ids = connection.scalars(sa.text("SELECT id FROM architectures ORDER BY id")).all()
    read = sa.text(
        "SELECT architecture_id, operator_id, count, domain, op_type FROM ops "
        "JOIN operators ON operators.id = operator_id WHERE architecture_id BETWEEN :first AND :last"
    )
    write = sa.text("UPDATE architectures SET packed_ops = :packed WHERE id = :id")
    for start in range(0, len(ids), 1000):
        group, seen, packed = ids[start : start + 1000], set(), defaultdict[int, bytes](bytes)
        for owner, operator_id, count, *name in connection.execute(read, {"first": group[0], "last": group[-1]}):
            packed[owner] += struct.pack("<II", 2 * operator_id + ((owner, *name) in seen), count)
            seen.add((owner, *name))
        connection.execute(write, [{"id": owner, "packed": packed[owner]} for owner in group])


def _add_descriptions() -> None:
    texts = ("description", "owner", "owner_folded", "text_folded", "card")
    op.create_table(
        "descriptions",
        sa.Column(
            "model_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False
        ),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_descriptions_model_id")),
        sa.PrimaryKeyConstraint("model_id", name=op.f("pk_descriptions")),
    )


def _add_yanks() -> None:
    op.create_table(
        "yanks",
        sa.Column(
            "model_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False
        ),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_yanks_model_id")),
        sa.PrimaryKeyConstraint("model_id", "number", name=op.f("pk_yanks")),
    )


def _add_webhooks() -> None:
    op.create_table(
        "webhooks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("last", sa.JSON()),
        sa.Column("lease", sa.Text()),
        sa.Column("retry_at", sa.DateTime()),
        sa.Column("lease_until", sa.DateTime()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_webhooks")),
        sa.UniqueConstraint("name", name=op.f("uq_webhooks_name")),
    )
