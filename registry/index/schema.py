"""The tables. docs/schema.md describes them for people who query by hand.

A column that ends in `_folded` is a case-folded copy of another column, for searches. SQL's own `lower` differs
between databases outside ASCII.
"""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

schema = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

Id = BigInteger().with_variant(Integer, "sqlite")  # SQLite auto-increments only an INTEGER key


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite does not store the zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _key(name: str, kind: Any = Integer, *extra: Any) -> Column[Any]:
    return Column(name, kind, *extra, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _of_version(name: str, *parts: Any, **options: Any) -> Table:
    return Table(name, schema, _key("version_id", Id, ForeignKey("versions.id", ondelete="CASCADE")), *parts, **options)


def _of_graph(name: str, *parts: Any) -> Table:
    owner = _key("architecture_id", Id, ForeignKey("architectures.id", ondelete="CASCADE"))
    return Table(name, schema, owner, _key("graph"), *parts, sqlite_with_rowid=False)


registry = Table(
    "registry",
    schema,
    _key("id"),
    *_required(Text, "identity"),
    CheckConstraint("id = 1", name="one_row"),
)

# Models and versions

models = Table(
    "models",
    schema,
    Column("id", Id, primary_key=True),
    *_required(Text, "name", "name_folded"),
    *_required(Integer, "last_number"),
    UniqueConstraint("name_folded"),
)

descriptions = Table(
    "descriptions",
    schema,
    _key("model_id", Id, ForeignKey("models.id")),
    *_required(Text, "description", "owner", "owner_folded", "text_folded", "card"),
)

versions = Table(
    "versions",
    schema,
    _key("id", Id),
    Column("model_id", Id, ForeignKey("models.id"), nullable=False),
    *_required(Integer, "number"),
    Column("architecture_id", Id, ForeignKey("architectures.id")),
    *_required(Boolean, "in_use"),
    *_optional(Moment, "deleted_at"),
    *_required(BigInteger, "size", "parameters"),
    *_required(Integer, "indexer"),
    *_required(Moment, "pushed_at"),
    *_required(Text, "digest", "pushed_by", "origin", "message", "description_folded"),
    *_optional(Text, "parent"),
    Column("max_parameters", BigInteger, nullable=False, server_default="0"),
    UniqueConstraint("model_id", "number"),
    # Searches count their matches from these alone, without visiting the rows. In each, a column that a search leaves
    # open parts `architecture_id` from `id`. Otherwise SQLite tries every pair from the two lists of `op:A tag:B`.
    Index("ix_versions_search", "architecture_id", "deleted_at", "in_use", "pushed_at", "model_id"),
    Index("ix_versions_by_id", "id", "deleted_at", "in_use", "architecture_id"),
    Index("ix_versions_in_use", "in_use", "architecture_id", "indexer"),
    Index(None, "indexer"),
    Index(None, "size", "deleted_at"),
    Index(None, "max_parameters", "deleted_at"),
    Index(None, "pushed_at", "deleted_at"),
    Index(None, "parent"),
    CheckConstraint("NOT (in_use AND deleted_at IS NOT NULL)", name="deleted_is_not_in_use"),
)

yanks = Table(
    "yanks",
    schema,
    _key("model_id", Id, ForeignKey("models.id")),
    _key("number", Integer),
    *_required(Text, "digest", "reason"),
)

aliases = Table(
    "aliases",
    schema,
    _key("model_id", Id, ForeignKey("models.id")),
    _key("name", Text),
    Column("version_id", Id, ForeignKey("versions.id"), nullable=False, index=True),
)

protections = Table("protections", schema, _key("model_id", Id, ForeignKey("models.id")), _key("alias", Text))

tags = _of_version(
    "tags",
    _key("key_folded", Text),
    *_required(Text, "key", "value", "value_folded"),
    Index(None, "key_folded", "value_folded", "version_id"),
)

metrics = _of_version(
    "metrics",
    _key("key_folded", Text),
    *_required(Text, "key"),
    *_required(Double, "value"),
    Index(None, "key_folded", "value", "version_id"),
)

files = _of_version(
    "files",
    _key("path", Text),
    *_required(Text, "role", "sha256"),
    *_required(BigInteger, "size"),
    *_required(LargeBinary, "recipe"),
)

# Graph metadata that versions share. Retraining changes none of it, so a search looks at each architecture once.

architectures = Table(
    "architectures",
    schema,
    Column("id", Id, primary_key=True),
    *_required(Text, "digest", "signature"),
    *_required(LargeBinary, "facets"),
    Column("live_versions", Integer, nullable=False, server_default="0"),
    *_optional(LargeBinary, "packed_ops"),
    UniqueConstraint("digest"),
    Index(None, "id", "live_versions"),
)

facet_values = Table(
    "facet_values", schema, Column("id", Id, primary_key=True), *_required(Text, "term"), UniqueConstraint("term")
)

graphs = _of_graph(
    "graphs",
    *_required(BigInteger, "ir_version"),
    *_required(Text, "path", "producer_name", "producer_version", "producer_folded"),
    *_required(Text, "domain", "model_version", "graph_name"),
    Column("format", Text, nullable=False, server_default="onnx"),
    Column("labels", JSON, nullable=False, server_default="[]"),
    Column("packed", JSON, nullable=False, server_default="[]"),
    *_optional(JSON(none_as_null=True), "forest"),
)

opsets = _of_graph(
    "opsets",
    _key("domain", Text),
    *_required(Text, "domain_folded"),
    *_required(BigInteger, "version"),
    Index(None, "domain_folded", "version", "architecture_id"),
)

operators = Table(
    "operators",
    schema,
    Column("id", Id, primary_key=True),
    *_required(Text, "domain", "op_type", "domain_folded", "op_type_folded"),
    *_required(Integer, "since_version"),
    UniqueConstraint("domain", "op_type", "since_version"),
)

ops = _of_graph(
    "ops",
    _key("operator_id", Id, ForeignKey("operators.id")),
    *_required(Integer, "count"),
    Index(None, "operator_id", "architecture_id", "count"),
)

signatures = _of_graph(
    "signatures",
    _key("direction", Text),
    _key("position"),
    *_required(Text, "name", "name_folded", "type", "pattern"),
    *_optional(Text, "dtype"),
    *_optional(Integer, "rank"),
    *_optional(JSON(none_as_null=True), "shape"),
    Index(None, "name_folded"),
)

functions = _of_graph(
    "functions",
    _key("position"),
    *_required(Text, "domain", "name", "overload"),
    *_required(JSON, "inputs", "outputs"),
    *_required(Integer, "nodes"),
)

weights = _of_graph("weights", _key("dtype", Text), *_required(BigInteger, "tensors", "parameters", "bytes"))

traits = _of_graph("traits", _key("trait", Text))

needs = Table(
    "needs", schema, Column("id", Id, primary_key=True), *_required(Text, "digest", "need"), UniqueConstraint("digest")
)

graph_needs = _of_graph(
    "graph_needs",
    _key("position"),
    Column("need_id", Id, ForeignKey("needs.id"), nullable=False),
    *_required(BigInteger, "count"),
    *_required(Text, "example"),
    Index(None, "need_id", "architecture_id", "count"),
)

targets = Table("targets", schema, _key("name", Text), *_required(Text, "definition"))

# Graph metadata of one version

version_graphs = _of_version(
    "version_graphs",
    _key("graph"),
    *_required(Text, "doc_string", "structure", "values_digest", "computation"),
    *_required(JSON, "contexts"),
    Index(None, "structure", "version_id"),
)

metadata = _of_version(
    "metadata",
    _key("graph"),
    _key("position"),
    *_required(Text, "key", "value", "key_folded", "value_folded"),
    Index(None, "key_folded"),
)

warnings = _of_version("warnings", _key("graph"), _key("position"), *_required(Text, "code", "message"))

tensors = _of_version(
    "tensors",
    _key("graph"),
    _key("position"),
    *_required(Text, "name", "kind", "dtype"),
    *_required(JSON, "shape"),
    *_required(BigInteger, "elements", "bytes"),
    *_optional(Double, "min", "max", "mean", "std"),
    *_optional(BigInteger, "zeros", "nans", "infs"),
    *_required(Text, "digest", "file"),
    *_optional(BigInteger, "offset"),
)
# The migrations make these partial on PostgreSQL too. Declaring that here would load that dialect for every command.
Index("ix_versions_trash", versions.c.id, sqlite_where=versions.c.deleted_at.is_not(None))
Index("ix_tensors_large", tensors.c.digest, tensors.c.version_id, sqlite_where=tensors.c.bytes >= 65536)
Index("ix_tensors_statistics", tensors.c.elements, tensors.c.std, sqlite_where=tensors.c.bytes >= 65536)

# Storage

chunks = Table(
    "chunks",
    schema,
    Column("id", Id, primary_key=True),
    *_required(Text, "hash", "key"),
    *_required(Integer, "size", "stored_size"),
    Column("base_id", Id, ForeignKey("chunks.id"), index=True),
    *_required(Boolean, "damaged"),
    UniqueConstraint("hash"),
)

version_chunks = _of_version(
    "version_chunks",
    _key("chunk_id", Id, ForeignKey("chunks.id")),
    Index(None, "chunk_id"),
    sqlite_with_rowid=False,
)

uploads = Table(
    "uploads",
    schema,
    _key("id", Text),
    *_required(Moment, "touched_at"),
    *_optional(LargeBinary, "outcome"),
)

leases = Table(
    "leases",
    schema,
    _key("upload_id", Text, ForeignKey("uploads.id", ondelete="CASCADE")),
    _key("chunk_id", Id, ForeignKey("chunks.id")),
    Index(None, "chunk_id"),
    sqlite_with_rowid=False,
)

tokens = Table(
    "tokens",
    schema,
    _key("name_folded", Text),
    *_required(Text, "name", "secret", "role"),
    *_required(JSON, "patterns"),
    *_required(Moment, "created_at"),
    *_optional(Moment, "expires_at"),
    UniqueConstraint("secret"),
)

webhooks = Table(
    "webhooks",
    schema,
    _key("id", Id),
    *_required(Text, "name"),
    *_required(JSON, "definition"),
    *_required(BigInteger, "position"),
    *_required(Integer, "failures"),
    *_optional(JSON, "last"),
    *_optional(Text, "lease"),
    *_optional(Moment, "retry_at", "lease_until"),
    UniqueConstraint("name"),
)

# History

log = Table(
    "log",
    schema,
    _key("seq", Id),
    *_required(Moment, "at"),
    *_required(Text, "actor", "action"),
    *_optional(Text, "model_folded"),
    *_optional(Integer, "version"),
    *_optional(Text, "alias", "git_commit"),
    *_required(Text, "entry"),
    Index(None, "model_folded", "seq"),
    Index(None, "git_commit"),
)

pending = Table("pending", schema, _key("seq", Id, ForeignKey("log.seq")), *_required(LargeBinary, "entry"))
