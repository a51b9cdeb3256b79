"""The records that the client and the registry exchange during a push."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from registry.records.diff import Kind
from registry.records.errors import BadInput, Conflict, TooLarge
from registry.records.graph import File, Graph, LargeTensor, Notice
from registry.records.limits import CHUNK_MAX, MESSAGE_CHARS
from registry.records.recipes import Recipe
from registry.records.refs import alias_name, check_alias_target, check_labels, model_name, parse_ref
from registry.records.text import storable
from registry.records.yanks import YankedFiles, refuse_yanked_files

Provenance = dict[str, str | bool]
Progress = Callable[[int, int], None]
"""A callback that receives the amount done and the total."""


def checked_message(message: str) -> str:
    """Return the message of a push, an alias move or a yank as it is stored. Raises TooLarge."""
    if len(message) > MESSAGE_CHARS:
        raise TooLarge(f"A message may have {MESSAGE_CHARS:,} characters. Attach longer text as a file.")
    return storable(message, MESSAGE_CHARS)


class PushOptions(Struct, kw_only=True):
    """Everything that a push specifies for a version, apart from its files."""

    name: str
    derived: bool = False
    """True if the name was derived from the file's name, so it may clash with another model's by accident."""
    origin: str = ""
    """A digest of the location that the file was pushed from."""
    signature: str = ""
    aliases: list[str] = []
    tags: dict[str, str] = {}
    metrics: dict[str, float] = {}
    message: str = ""
    parent: str | None = None
    provenance: Provenance = {}
    accepted: list[str] = []
    """The gates that failed, and that the user accepted."""
    once: bool = False
    """Do nothing if these files were already pushed under this name from this commit."""

    def checked(self) -> "PushOptions":
        """Validate the options, and return a copy with names in their stored form. Raises BadInput or TooLarge."""
        check_labels(self.tags, self.metrics)
        if self.parent:
            parse_ref(self.parent)
        return replace(
            self,
            name=model_name(self.name),
            origin=storable(self.origin),
            signature=storable(self.signature),
            aliases=list(dict.fromkeys(map(alias_name, self.aliases))),
            message=checked_message(self.message),
            provenance={
                storable(key): value if isinstance(value, bool) else storable(value)
                for key, value in self.provenance.items()
            },
            accepted=[storable(gate) for gate in self.accepted],
        )


class BaseCandidate(Struct, array_like=True):
    """A stored tensor that a new one may be delta-encoded against."""

    name: str
    kind: tuple[str, tuple[int, ...]]
    """The tensor's data type and shape."""
    hashes: list[str | None]
    """The hashes of its chunks, in order. None where an overlapping tensor owns the bytes."""


def base_candidates(tensors: Iterable[LargeTensor], recipes: Iterable[Recipe]) -> list[BaseCandidate]:
    hashes = {(recipe.path, chunk.offset): chunk.hash for recipe in recipes for chunk in recipe.payloads}
    return [
        BaseCandidate(
            tensor.name,
            tensor.kind,
            [hashes.get((tensor.path, tensor.offset + start)) for start in range(0, tensor.size, CHUNK_MAX)],
        )
        for tensor in tensors
    ]


class PrecheckResult(Struct):
    """Result of the check before a push."""

    refusal: Notice | None = None
    name: str = ""
    latest: int | None = None
    latest_digest: str | None = None
    next: int = 1
    parent: str | None = None
    base_candidates: list[BaseCandidate] = []
    """The large tensors of the parent, or else of the latest version."""
    yanked: list[YankedFiles] = []

    def refusal_of(self, digest: str) -> Notice | None:
        """Why files with this digest may not be pushed. The precheck comes before the digest is known."""
        try:
            refuse_yanked_files(self.name, digest, [] if digest == self.latest_digest else self.yanked)
        except Conflict as error:
            return Notice(error.code, error.message)
        return None


class Upload(Struct):
    id: str
    missing: list[str]


class NewVersion(Struct):
    intent: PushOptions
    files: list[Recipe]


class Pushed(Struct):
    path: str
    name: str
    version: int
    digest: str
    created: bool
    """False if these files were the latest version already."""
    bytes: int
    new_bytes: int
    """How many of `bytes` the registry did not have, before compression."""
    warnings: list[Notice]
    aliases: list[str] = []
    previous: int | None = None
    """The version that was the latest before this one."""
    changes: list[Kind] = []
    summary: str = ""
    """How the version differs from `previous`, in one line."""
    same_as: str | None = None
    """If the push gave no name: a version with the same files, in the model named after the file's folder."""

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.version}"

    @classmethod
    def predicted(
        cls, precheck: PrecheckResult, digest: str, files: Sequence[File], graphs: Sequence[Graph], aliases: list[str]
    ) -> "Pushed":
        """Predict the result of a push from its precheck. The caller fills in `path` and `new_bytes`."""
        created = digest != precheck.latest_digest
        number = precheck.next if created or not precheck.latest else precheck.latest
        warnings = [
            Notice(notice.code, f"{graph.path}: {notice.message}") if len(graphs) > 1 else notice
            for graph in graphs
            for notice in graph.warnings
        ]
        return cls("", precheck.name, number, digest, created, sum(file.size for file in files), 0, warnings, aliases)


def alias_refusal(aliases: Iterable[str], name: str, number: int) -> Notice | None:
    """Why a push that ends as this version may not set these aliases, if it may not."""
    try:
        for alias in aliases:
            check_alias_target(alias, name, number)
    except BadInput as error:
        return Notice(error.code, error.message)
    return None


class CommitResult(Struct):
    pushed: Pushed | None = None
    refusal: Notice | None = None


class Failed(Struct):
    path: str
    code: str
    message: str


class PushReport(Struct):
    pushed: list[Pushed] = []
    failed: list[Failed] = []
    left_out: list[str] = []
    """Files and folders inside the given folders that were not pushed."""
    left_out_models: list[str] = []
    """Those of `left_out` that are the files of models in other formats."""
