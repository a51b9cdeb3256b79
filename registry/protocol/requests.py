"""Everything that can be asked of a registry. Each request names the type of its answer."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Generic, Protocol, TypeVar

from msgspec import Meta, Struct

from registry.records.diff import Diff
from registry.records.graph import Graph
from registry.records.limits import BATCH_CHUNKS, REQUEST_HASHES
from registry.records.log import AliasesThen, Entry, LogPage
from registry.records.maintenance import GcResult, Recovered, TrashResult, Usage, Verified
from registry.records.pages import Facets, TensorPage, Timeline, Vocabulary
from registry.records.push import CommitResult, NewVersion, PrecheckResult, Pushed, PushOptions, Upload
from registry.records.recipes import Chunk, Hash
from registry.records.targets import Check, Target, TargetInfo, Targets
from registry.records.tokens import Caller, NewToken, Token, TokenRole, Tokens
from registry.records.versions import Alias, Aliases, Hits, Labels, Manifest, Models, OpUses, Reindexed, Version

Answer = TypeVar("Answer")
Hashes = Annotated[list[Hash], Meta(max_length=REQUEST_HASHES)]
Seconds = Annotated[int, Meta(ge=0, le=10**10)]
PlanDigest = Annotated[
    str,
    Meta(description="Refuse unless just these versions would go: the SHA-256 of their sorted `name:number\\n` lines."),
]
TRASH_SECONDS = 7 * 24 * 3600
UploadId = Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)]


class Request(Struct, Generic[Answer], forbid_unknown_fields=True):
    pass


class Backend(Protocol):
    """A registry, wherever it is."""

    address: str
    in_process: bool
    """Both halves of a transfer are this program, so neither needs to check the other's work."""

    def call(self, request: Request[Answer]) -> Answer: ...

    def close(self) -> None: ...


class Precheck(Request[list[PrecheckResult]]):
    """Ask whether pushes would be accepted, before any bytes are sent."""

    intents: Annotated[list[PushOptions], Meta(max_length=BATCH_CHUNKS)]


class FindMissing(Request[list[str]]):
    """Which of these chunks the registry lacks. Promises nothing about the others."""

    hashes: Hashes


class Lease(Request[Upload]):
    """Start or extend an upload: keep these chunks until it ends, and say which must be sent."""

    hashes: Hashes
    upload: UploadId | None = None


class SendChunks(Request[None]):
    """Store chunks for an upload."""

    upload: UploadId
    chunks: Iterable[Chunk]
    """Read one at a time, and from the start again if the request is retried."""


class CommitLocal(Request[list[CommitResult]]):
    """End an upload by making versions, with facts that this process worked out. Never taken from outside."""

    upload: UploadId
    drafts: list[NewVersion]
    graphs: list[list[Graph]]


class Commit(Request[list[CommitResult]]):
    """End an upload by making versions. Every byte is read and checked. Sent twice, it happens once."""

    upload: UploadId
    drafts: Annotated[list[NewVersion], Meta(max_length=BATCH_CHUNKS)]


class PushFile(Request[Pushed]):
    """Make a version of a file that the server has spooled to its own disk. Never taken from outside."""

    spooled: str
    path: str
    intent: PushOptions


class Resolve(Request[Manifest]):
    """The version that a reference names, with its files' recipes."""

    ref: str
    trash: bool = False
    """Look in the trash too, if the caller may restore the version."""


class FetchChunks(Request[list[memoryview]]):
    """The plain bytes of chunks."""

    hashes: Hashes


class Show(Request[Version]):
    """All that the index knows of a version."""

    ref: str
    tensors: bool = False
    needs: bool = False
    trash: bool = False


class ListModels(Request[Models]):
    """The models, by name."""

    limit: int = 100
    cursor: str | None = None


class ListVersions(Request[Hits]):
    """A model's versions, newest first."""

    name: str
    limit: int = 100
    cursor: str | None = None


class Search(Request[Hits]):
    """The versions that match a query."""

    q: str = ""
    all_versions: bool = False
    limit: int = 50
    sort: str = "pushed"
    cursor: str | None = None


class CountOps(Request[OpUses]):
    """The operators that the versions matching a query use; with `unsupported_by`, those that a target lacks."""

    q: str = ""
    all_versions: bool = False
    unsupported_by: str | None = None


class SetAlias(Request[Alias]):
    """Point an alias at a version. With `expect`, only if it is now at that version, or for 0 not set."""

    ref: str
    alias: str
    expect: int | None = None


class ListAliases(Request[Aliases]):
    """The aliases that are set or protected: of every model, or of one."""

    name: str | None = None


class RollBack(Request[Alias]):
    """Move an alias to the version that it named before. Again, it goes further back."""

    name: str
    alias: str
    expect: int | None = None


class Protect(Request[Alias]):
    """Let only admins move an alias, or everyone who may write."""

    name: str
    alias: str
    protected: bool = True


class RemoveAlias(Request[Alias]):
    """Remove an alias. The version stays."""

    name: str
    alias: str


class SetTags(Request[Labels]):
    """Set a version's tags and metrics. A tag set to null is removed."""

    ref: str
    tags: dict[str, str | None] = {}
    metrics: dict[str, float] = {}


class Reindex(Request[Reindexed]):
    """Work out facts again from the stored bytes: of one version, of all, or of those that an older release read."""

    ref: str | None = None
    outdated: bool = False


class Compare(Request[Diff]):
    """What changed from one version to another."""

    old: str
    new: str


class WhoAmI(Request[Caller]):
    """Whose token this is, and what it allows."""


class CreateToken(Request[NewToken]):
    """Make a token. Its secret is in this answer and nowhere else."""

    name: str
    role: TokenRole
    patterns: Annotated[list[str], Meta(max_length=100)] = []
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None


class ListTokens(Request[Tokens]):
    """The tokens that have not been revoked."""


class RevokeToken(Request[Token]):
    """Stop a token from working, at once and on every server."""

    name: str


class ReadLog(Request[LogPage]):
    """The log, newest first: all of it, or that of one model, version or alias."""

    ref: str | None = None
    limit: int = 50
    cursor: str | None = None


class GetAliasesAt(Request[AliasesThen]):
    """What a model's aliases named at a given time."""

    name: str
    at: Annotated[datetime, Meta(tz=True)]


class Delete(Request[TrashResult]):
    """Move a version, or with `all_versions` a whole model, to the trash."""

    ref: str
    all_versions: bool = False
    dry_run: bool = False
    expect: PlanDigest | None = None


class Restore(Request[TrashResult]):
    """Bring a version back from the trash. For a model's name: those deleted last, or with `all_versions` all."""

    ref: str
    all_versions: bool = False


class ListTrash(Request[Hits]):
    """The versions in the trash."""

    name: str | None = None
    limit: int = 100
    cursor: str | None = None


class Prune(Request[TrashResult]):
    """Move to the trash what is not in use, not of the last `keep_last`, and older than `older_than` seconds."""

    name: str = "*"
    keep_last: int | None = None
    older_than: Seconds | None = None
    dry_run: bool = False
    expect: PlanDigest | None = None


class Gc(Request[GcResult]):
    """Free what has been in the trash for `older_than` seconds, and abandoned uploads."""

    older_than: Seconds = TRASH_SECONDS
    dry_run: bool = False
    expect: PlanDigest | None = None


class MeasureUsage(Request[Usage]):
    """Bytes pushed against bytes stored; with `models`, for the largest models too."""

    models: bool = True


class Verify(Request[Verified]):
    """Read every chunk and the journal; with `full` off, only check that the chunks are there."""

    full: bool = True


class Recover(Request[Recovered]):
    """Bring the database and the store's journal into agreement. `salvage` goes on past what neither has."""

    salvage: bool = False


class ImportHistory(Request[int]):
    """End an upload by adding entries of another registry's log, and the versions that they made."""

    upload: UploadId
    name: str
    entries: Annotated[list[Entry], Meta(max_length=BATCH_CHUNKS)]


class CheckVersion(Request[Check]):
    """Whether each target loads a version. With none, the oldest onnxruntime that does."""

    ref: str
    target: Annotated[list[str], Meta(max_length=100)] = []


class ListTargets(Request[Targets]):
    """The runtimes that models can be checked against."""


class GetTarget(Request[Target]):
    """All that a target offers."""

    name: str


class AddTarget(Request[TargetInfo]):
    """Add a target, or replace the one of its name."""

    target: Target


class RemoveTarget(Request[TargetInfo]):
    """Remove a target that was added."""

    name: str


class FindPush(Request[int | None]):
    """The version that these files became when they were pushed under this name from this commit, if they were."""

    name: str
    digest: str
    commit: str


class CountFacets(Request[Facets]):
    """How many of the versions that match a query have each op, opset, domain, producer, dtype and trait."""

    q: str = ""
    all_versions: bool = False


class GetVocabulary(Request[Vocabulary]):
    """The keys and values that a query can be completed with."""


class GetTimeline(Request[Timeline]):
    """A model's versions, newest first, each with how it differs from the one before."""

    name: str
    limit: Annotated[int, Meta(le=100)] = 25
    cursor: str | None = None


class ListTensors(Request[TensorPage]):
    """A version's tensors, those whose name or type holds `q`."""

    ref: str
    q: str = ""
    sort: str = "position"
    limit: int = 100
    cursor: str | None = None


class GetSkeleton(Request[bytes]):
    """A graph as ONNX, without its large or external tensors' data."""

    ref: str
