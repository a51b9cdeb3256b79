"""Every request that a registry accepts. Each names the type of its response, and its docstring is shown on /docs."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Generic, Protocol, TypeVar

from msgspec import Meta, Struct

from registry.records.about import About
from registry.records.diff import Diff
from registry.records.graph import File, Graph
from registry.records.limits import BATCH_CHUNKS, HAVE_VERSIONS, REQUEST_HASHES
from registry.records.log import AliasesThen, Entry, LogPage
from registry.records.maintenance import GcResult, Recovered, TrashResult, Usage, Verified
from registry.records.pages import Facets, PagePosition, TensorPage, Timeline, Vocabulary
from registry.records.push import CommitResult, NewVersion, PrecheckResult, Pushed, PushOptions, Upload
from registry.records.recipes import Chunk, Hash
from registry.records.recorded_run import RecordedRun
from registry.records.run import Run
from registry.records.targets import Check, Target, TargetInfo, Targets
from registry.records.tokens import Caller, NewToken, Token, TokenRole, Tokens
from registry.records.versions import Alias, Aliases, Hits, Labels, Manifest, Models, OpUses, Reindexed, Version
from registry.records.webhooks import Delivery, NewWebhook, Webhook, Webhooks
from registry.records.yanks import Yanked

Answer = TypeVar("Answer")
Hashes = Annotated[list[Hash], Meta(max_length=REQUEST_HASHES)]
Seconds = Annotated[int, Meta(ge=0, le=10**10)]
PlanDigest = Annotated[
    str,
    Meta(
        description="Proceed only if exactly these versions would be removed: "
        "the SHA-256 of their sorted `name:number\\n` lines."
    ),
]
TRASH_SECONDS = 7 * 24 * 3600
UploadId = Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)]


class Request(Struct, Generic[Answer], forbid_unknown_fields=True):
    pass


class Backend(Protocol):
    """Runs requests against a registry, either in this process or on a server."""

    address: str
    in_process: bool
    """True if the registry runs in this process, so that neither end of a transfer has to verify the other's work."""

    @property
    def is_absent(self) -> bool:
        """True for a folder that has no registry yet. The first request creates one there."""

    def call(self, request: Request[Answer]) -> Answer: ...

    def close(self) -> None: ...


class Precheck(Request[list[PrecheckResult]]):
    """Check whether pushes would be accepted, before any bytes are sent."""

    intents: Annotated[list[PushOptions], Meta(max_length=BATCH_CHUNKS)]


class FindMissing(Request[list[str]]):
    """List which of these chunks the registry lacks. The others are not leased, so gc may still remove them."""

    hashes: Hashes


class Lease(Request[Upload]):
    """Start or extend an upload. Protects these chunks from gc until it ends, and lists those that must be sent."""

    hashes: Hashes
    upload: UploadId | None = None


class SendChunks(Request[None]):
    """Store chunks for an upload."""

    upload: UploadId
    chunks: Iterable[Chunk]
    """Iterated one chunk at a time, and again from the start if the request is retried."""


class CommitLocal(Request[list[CommitResult]]):
    """Finish an upload and create its versions, with graph metadata computed in this process. Has no HTTP route."""

    upload: UploadId
    drafts: list[NewVersion]
    graphs: list[list[Graph]]


class Commit(Request[list[CommitResult]]):
    """Finish an upload and create its versions. Every byte is read and verified. Safe to send twice.

    A file's `sha256` may be empty, since the server computes it.
    """

    upload: UploadId
    drafts: Annotated[list[NewVersion], Meta(max_length=BATCH_CHUNKS)]


class PushFile(Request[Pushed]):
    """Create a version from a file that the server has spooled to its own disk. Has no HTTP route."""

    spooled: str
    path: str
    intent: PushOptions


class Resolve(Request[Manifest]):
    """Get the manifest of the version that a reference names: its files, and the chunks of each."""

    ref: str
    trash: bool = False
    """Also look in the trash, if the caller may restore the version."""


class FetchChunks(Request[list[memoryview]]):
    """Download chunks, uncompressed."""

    hashes: Hashes


class FetchStored(Request[list[memoryview | str]]):
    """Download chunks as they are stored. One comes as a delta only if a version with a digest in `have` has its base.

    With `direct`, a server that allows it gives a short-lived address in place of a large chunk.
    """

    hashes: Hashes
    have: Annotated[list[Hash], Meta(max_length=HAVE_VERSIONS)] = []
    direct: bool = False


class Show(Request[Version]):
    """Get a version's files, graph metadata, aliases, tags, metrics and recorded runs."""

    ref: str
    tensors: bool = False
    needs: bool = False
    trash: bool = False


class ListModels(Request[Models]):
    """List the models, sorted by name."""

    limit: int = 100
    cursor: str | None = None


class ListVersions(Request[Hits]):
    """List a model's versions, newest first, or in the order of `sort`, which is as in a search."""

    name: str
    limit: int = 100
    cursor: str | None = None
    sort: str = "version"


class Search(Request[Hits]):
    """Find the versions that match a query."""

    q: str = ""
    all_versions: bool = False
    limit: int = 50
    sort: str = "pushed"
    cursor: str | None = None


class CountOps(Request[OpUses]):
    """Count the operators that the matching versions use; with `unsupported_by`, only those that target lacks."""

    q: str = ""
    all_versions: bool = False
    unsupported_by: str | None = None


class SetAlias(Request[Alias]):
    """Point an alias at a version. With `expect`, only if it now points at that version (0 means not set)."""

    ref: str
    alias: str
    expect: int | None = None
    message: str = ""


class ListAliases(Request[Aliases]):
    """List the aliases that are set or protected, for all models or for the model `name`."""

    name: str | None = None


class RollBack(Request[Alias]):
    """Move an alias back to the version that it pointed at before. Each further call goes one step further back."""

    name: str
    alias: str
    expect: int | None = None
    message: str = ""


class Yank(Request[Yanked]):
    """Mark a version as bad. It is then never the latest, and cannot be given an alias."""

    ref: str
    reason: str


class Unyank(Request[Yanked]):
    """Undo a yank."""

    ref: str
    message: str = ""


class Protect(Request[Alias]):
    """Allow only admins to move an alias. With `protected` false, anyone with write access may move it again."""

    name: str
    alias: str
    protected: bool = True


class RemoveAlias(Request[Alias]):
    """Remove an alias. The version that it pointed at is kept."""

    name: str
    alias: str


class SetTags(Request[Labels]):
    """Set a version's tags and metrics. A tag set to null is removed."""

    ref: str
    tags: dict[str, str | None] = {}
    metrics: dict[str, float] = {}


class Describe(Request[About]):
    """Set a model's description, owner or Markdown card. A null leaves a field as it is, and "" clears it."""

    name: str
    description: str | None = None
    owner: str | None = None
    card: str | None = None


class GetAbout(Request[About]):
    """A model's description, owner and card. With no card, the version's README.md takes its place."""

    ref: str


class RecordRun(Request[RecordedRun]):
    """Keep the result of a run with a version, as reported. `digest` is that of the version that was run."""

    ref: str
    digest: str
    run: Run


class Reindex(Request[Reindexed]):
    """Rebuild the index from the stored files.

    Covers the version `ref`, or all versions, or with `outdated` those that an older release indexed.
    """

    ref: str | None = None
    outdated: bool = False


class Compare(Request[Diff]):
    """Compare two versions."""

    old: str
    new: str


class WhoAmI(Request[Caller]):
    """Get the name, role and model patterns of the caller's token."""


class CreateToken(Request[NewToken]):
    """Create a token. Its secret appears only in this response."""

    name: str
    role: TokenRole
    patterns: Annotated[list[str], Meta(max_length=100)] = []
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None


class ListTokens(Request[Tokens]):
    """List the tokens that have not been revoked."""


class RevokeToken(Request[Token]):
    """Revoke a token. It stops working at once, on every server."""

    name: str


class AddWebhook(Request[NewWebhook]):
    """Add a webhook, to a host that the server lists. Its secret appears only in this response."""

    name: str
    url: str
    events: list[str] = []
    patterns: list[str] = []


class ListWebhooks(Request[Webhooks]):
    """List the webhooks, each with its last result and its backlog."""


class PingWebhook(Request[Delivery]):
    """Send a webhook an event of the type `test`, and wait for the result."""

    name: str


class RemoveWebhook(Request[Webhook]):
    """Remove a webhook, and drop its backlog."""

    name: str


class ReadLog(Request[LogPage]):
    """List log entries, newest first: all of them, or those of one model, version or alias."""

    ref: str | None = None
    limit: int = 50
    cursor: str | None = None
    after: Annotated[int, Meta(description="List only the entries after this `seq`, oldest first.")] | None = None


class GetAliasesAt(Request[AliasesThen]):
    """Get the versions that a model's aliases pointed at, at a given time."""

    name: str
    at: Annotated[datetime, Meta(tz=True)]


class Delete(Request[TrashResult]):
    """Move a version, or with `all_versions` a whole model, to the trash."""

    ref: str
    all_versions: bool = False
    dry_run: bool = False
    expect: PlanDigest | None = None


class Restore(Request[TrashResult]):
    """Restore a version from the trash.

    Given a model's name, restore the versions that were deleted last, or with `all_versions` all of them.
    """

    ref: str
    all_versions: bool = False


class ListTrash(Request[Hits]):
    """List the versions in the trash."""

    name: str | None = None
    limit: int = 100
    cursor: str | None = None


class Prune(Request[TrashResult]):
    """Move to the trash the versions that are not among the last `keep_last` and are older than `older_than` seconds.

    Always keeps the latest version, versions with an alias, and the version that each alias would roll back to.
    """

    name: str = "*"
    keep_last: int | None = None
    older_than: Seconds | None = None
    dry_run: bool = False
    expect: PlanDigest | None = None


class Gc(Request[GcResult]):
    """Purge the versions that have been in the trash for `older_than` seconds, and remove abandoned uploads."""

    older_than: Seconds = TRASH_SECONDS
    dry_run: bool = False
    expect: PlanDigest | None = None


class MeasureUsage(Request[Usage]):
    """Get the bytes pushed and the bytes stored: in total and, with `models`, for the largest models."""

    models: bool = True


class Verify(Request[Verified]):
    """Read and check every chunk and the journal. With `full` false, only check that the chunks exist."""

    full: bool = True


class Recover(Request[Recovered]):
    """Bring the database and the store's journal back in sync. With `salvage`, skip entries that both have lost."""

    salvage: bool = False


class ImportHistory(Request[int]):
    """Finish an upload by importing entries of another registry's log, and the versions that they created."""

    upload: UploadId
    name: str
    entries: Annotated[list[Entry], Meta(max_length=BATCH_CHUNKS)]


class CheckVersion(Request[Check]):
    """Check whether each target can load a version. Without targets, find the oldest onnxruntime that loads it."""

    ref: str
    target: Annotated[list[str], Meta(max_length=100)] = []


class ListTargets(Request[Targets]):
    """List the targets: the runtimes that models can be checked against."""


class GetTarget(Request[Target]):
    """Get everything that a target supports: IR version, opsets, operators and types."""

    name: str


class AddTarget(Request[TargetInfo]):
    """Add a target, replacing any target of the same name."""

    target: Target


class RemoveTarget(Request[TargetInfo]):
    """Remove a target that was added. Built-in targets cannot be removed."""

    name: str


class FindPush(Request[int | None]):
    """Get the version number under which these files were pushed from this git commit, or null if they were not."""

    name: str
    digest: str
    commit: str


class CountFacets(Request[Facets]):
    """Count the versions that match a query by op, opset, domain, producer, dtype and trait."""

    q: str = ""
    all_versions: bool = False


class GetVocabulary(Request[Vocabulary]):
    """List the search keys and their known values, for autocompletion. With `key`, only that key's values."""

    key: str = ""
    containing: str = ""


class LocatePage(Request[PagePosition]):
    """Tell where in a search's results the page at a cursor lies."""

    cursor: str
    q: str = ""
    all_versions: bool = False
    limit: int = 50
    sort: str = "pushed"


class GetTimeline(Request[Timeline]):
    """List a model's versions, newest first, each with how it differs from the previous version."""

    name: str
    limit: Annotated[int, Meta(le=100)] = 25
    cursor: str | None = None
    sort: Annotated[str, Meta(description="Another order, as in a search, such as `metric:f1`.")] = "version"


class ListTensors(Request[TensorPage]):
    """List a version's tensors. With `q`, only those whose name or data type contains it."""

    ref: str
    q: str = ""
    sort: str = "position"
    limit: int = 100
    cursor: str | None = None


class ListFiles(Request[list[File]]):
    """List a version's files. With `#GRAPH` in the reference: that graph, its data and the attachments."""

    ref: str


class GetSkeleton(Request[bytes]):
    """Download a graph as ONNX without its weights: the data of large and external tensors is left out."""

    ref: str
