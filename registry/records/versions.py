"""The records for models, versions, aliases and search results."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct, field

from registry.records.graph import Contents, Format, Notice
from registry.records.recipes import Recipe
from registry.records.recorded_run import RecordedRun

FORMATS = ("json", "textproto", "onnxtxt", "onnx")


class Version(Contents):
    name: str
    version: int
    aliases: list[str]
    tags: dict[str, str]
    metrics: dict[str, float]
    provenance: dict[str, str | bool]
    """The provenance of the push that created the version. Later pushes of the same files are in the log."""
    message: str
    pushed_at: datetime
    pushed_by: str
    parent: str | None
    ancestors: list[str]
    """The parent, its parent, and so on."""
    children: list[str]
    protected: list[str]
    """The model's aliases that only an admin may move."""
    previous: int | None = None
    """The nearest earlier version that is not deleted. A diff compares with it by default."""
    runs: list[RecordedRun] = field(default_factory=list)
    """The latest recorded run for each runtime, provider and machine, newest first, as its client reported it."""
    older_runs: int = 0
    """How many more runs of the version the log has."""
    yanked: str | None = None
    """The reason, if the version is yanked."""
    description: str | None = None
    """The model's, as is `owner`."""
    owner: str | None = None
    runtimes: str | None = None
    """The onnxruntime releases that load all its ONNX graphs, as text for display. None if it has no such graph."""


class Manifest(Struct):
    """A version's files with their recipes: everything needed to download it."""

    name: str
    version: int
    digest: str
    files: list[Recipe]
    yanked: str | None = None
    """The reason, if the version is yanked."""


class ListedGraph(Struct):
    """One graph of a version in a list."""

    path: str
    format: Format
    parameters: int
    opset: int | None
    producer: str
    has_nan: bool


class Hit(Struct):
    """A version, as a row of a list. `parameters` is its graphs' sum, `opset` their highest, `producer` the first's."""

    name: str
    version: int
    digest: str
    aliases: list[str]
    size: int
    parameters: int
    opset: int | None
    producer: str
    message: str
    pushed_at: datetime
    share: float | None = None
    """With `shares-weights:REF`, the fraction of REF's large tensors, by bytes, that this version also has."""
    metrics: dict[str, float] = {}
    has_nan: bool = False
    deleted_at: datetime | None = None
    graphs: list[ListedGraph] = []
    yanked: str | None = None
    """The reason, if the version is yanked."""
    description: str | None = None
    """The model's, as is `owner`."""
    owner: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.version}"


class Suggestion(Struct):
    """A query with its suspect terms corrected, and how many versions it finds."""

    query: str
    total: int


class Hits(Struct):
    total: int
    results: list[Hit]
    next: str | None
    all_versions: bool
    """False if only the versions in use (latest or with an alias) were searched."""
    hints: list[str] = []
    asked_metrics: list[str] = []
    """The metric keys that the sort order and the query mention, in lower case. A key may contain `*`."""
    outdated: int = 0
    """How many of the versions that were searched await `reindex --outdated`, and so may be missed."""
    suggestion: Suggestion | None = None

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)


class Model(Struct):
    name: str
    latest: int | None
    """None if all its versions are yanked. The other fields are then those of the highest."""
    versions: int
    aliases: dict[str, int]
    size: int
    parameters: int
    pushed_at: datetime
    graphs: list[ListedGraph] = []
    """Those of the latest version."""
    yanked: str | None = None
    """If all its versions are yanked, the reason of the highest."""
    yanked_aliases: list[str] = []
    """The aliases that name a yanked version."""
    description: str | None = None
    owner: str | None = None


class Models(Struct):
    models: list[Model]
    next: str | None


class OpUse(Struct):
    domain: str
    op_type: str
    since_versions: list[int]
    versions: int
    nodes: int
    reason: str = ""
    """With `unsupported_by`, one reason why the target does not support the op."""
    query: str = ""
    """The search term that finds these versions."""


class Limit(Struct):
    reason: str
    versions: int
    query: str = ""


class OpUses(Struct):
    total: int
    """How many versions were counted."""
    ops: list[OpUse]
    all_versions: bool
    limits: list[Limit] = []
    """With `unsupported_by`, the IR versions, opsets and types that the target does not support."""
    not_checked: int = 0
    """With `unsupported_by`, how many of the versions have no ONNX graph, and so cannot be checked."""
    hints: list[str] = []
    suggestion: Suggestion | None = None


class Alias(Struct):
    name: str
    alias: str
    version: int | None
    previous: int | None
    protected: bool = False


class ListedAlias(Struct):
    name: str
    alias: str
    version: int | None
    """None if the alias is protected but not set."""
    protected: bool
    yanked: str | None = None
    """The reason, if the version is yanked."""


class Aliases(Struct):
    aliases: list[ListedAlias]


class Labels(Struct):
    name: str
    version: int
    tags: dict[str, str]
    metrics: dict[str, float]


class Pulled(Struct):
    name: str
    version: int
    digest: str
    path: str
    """The path of the file named after `#` or of the only main graph, or else of the folder."""
    stale: bool = False
    other_models: list[str] = []
    """Model files in the output folder that are not part of this version. A model server may still load them."""
    folder: str = ""
    """The folder that the files' paths are relative to."""
    yanked: str | None = None
    """The reason, if the version is yanked."""


class Reindexed(Struct):
    reindexed: int
    failed: list[Notice]


class Cached(Struct):
    name: str
    version: int
    digest: str
    size: int
    used_at: datetime
    path: str
    file: str | None = None
    """If the entry has only a part of the version, the file that was named after `#`."""
