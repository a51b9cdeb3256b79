"""The Python API. Each method sends requests to a backend, which is a local registry or a server."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import replace

from registry.argument_types import all_guarded, guarded
from registry.arguments import AnyPath, Duration, as_duration, as_moment, as_numbers, as_paths, as_words, push_options
from registry.protocol import requests
from registry.protocol.follow_log import follow
from registry.protocol.pagination import all_entries, all_hits, all_models
from registry.records import config
from registry.records.about import About
from registry.records.ci import Promoted, Review
from registry.records.diff import Diff
from registry.records.errors import BadInput
from registry.records.graph import Contents
from registry.records.log import AliasesThen, Entry, now
from registry.records.maintenance import (
    Copied,
    GcResult,
    Imported,
    Recovered,
    TrashResult,
    Usage,
    Verified,
    VersionRef,
    plan_digest,
)
from registry.records.push import Progress, Pushed, PushOptions, PushReport
from registry.records.refs import is_path, parse_ref
from registry.records.run import Run
from registry.records.targets import Check, TargetInfo
from registry.records.tokens import Caller, NewToken, Token, TokenRole
from registry.records.versions import Alias, Hits, Labels, ListedAlias, Model, OpUses, Pulled, Reindexed, Version
from registry.records.webhooks import Delivery, NewWebhook, Webhook
from registry.records.yanks import Yanked, YankedWarning, yanked_text
from registry.service.dry_run import backend_for

if TYPE_CHECKING:
    from onnx import ModelProto

    from registry.transfer.push.push import Push


@all_guarded
class Registry:
    """A registry of ONNX models. Methods raise `RegistryError` on failure, and are thread-safe."""

    def __init__(self, backend: requests.Backend, *, has_token: bool = False) -> None:
        self._backend = backend
        self._has_token = has_token

    @classmethod
    @guarded
    def open(cls, location: AnyPath | None = None, *, token: str | None = None) -> Self:
        """Open the registry in a folder or at a server's address.

        The default is ONNX_REGISTRY_URL or, if that is not set, your own local registry.
        """
        resolved = config.locate(location)
        if resolved.is_remote:
            from registry.client import credentials
            from registry.client.backend import RemoteBackend

            token = token or resolved.token or credentials.saved().get(resolved.address)
            return cls(RemoteBackend(resolved.address, token), has_token=bool(token))
        from registry.service.backend import LocalBackend

        return cls(LocalBackend(resolved))

    @property
    def address(self) -> str:
        return self._backend.address

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def push(
        self,
        model: "AnyPath | ModelProto",
        *,
        name: str | None = None,
        alias: str | Iterable[str] = (),
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        message: str = "",
        attach: AnyPath | Iterable[AnyPath] = (),
        parent: str | None = None,
        bundle: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Pushed:
        """Push a file, a ModelProto or, with `bundle`, a whole folder as one version."""
        options = push_options(name, alias, tags, metrics, message, parent)
        with self._push(options, attach, bundle, dry_run, progress) as push:
            return push.push_model(Path(model) if isinstance(model, str | os.PathLike) else model)

    def push_all(
        self,
        paths: AnyPath | Iterable[AnyPath],
        *,
        name: str | None = None,
        alias: str | Iterable[str] = (),
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        message: str = "",
        attach: AnyPath | Iterable[AnyPath] = (),
        parent: str | None = None,
        bundle: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> PushReport:
        """Push several files, and every model under the given folders.

        A model that fails is listed in the report's `failed`, and does not stop the others.
        """
        options = push_options(name, alias, tags, metrics, message, parent)
        with self._push(options, attach, bundle, dry_run, progress) as push:
            return push.push_all(as_paths(paths))

    @contextmanager
    def _push(
        self,
        options: PushOptions,
        attach: AnyPath | Iterable[AnyPath],
        bundle: bool,
        dry_run: bool,
        progress: Progress | None,
    ) -> "Iterator[Push]":
        from registry.ci.provenance import ProvenanceReader
        from registry.transfer.push.push import Push

        with backend_for(self._backend, dry_run=dry_run) as backend:
            yield Push(backend, options, as_paths(attach), ProvenanceReader().of, bundle, dry_run, progress)

    def pull(
        self,
        ref: str,
        output: AnyPath | None = None,
        *,
        force: bool = False,
        offline: bool = False,
        allow_stale: bool = False,
        format: str | None = None,
        layout: Literal["triton"] | None = None,
        progress: Progress | None = None,
    ) -> Pulled:
        """Download a version into the cache, or into the folder `output`.

        The result's `path` can be passed straight to a runtime. `REF#FILE` downloads only what goes with that file.
        A yanked version comes with a `YankedWarning`.
        """
        from registry.transfer.pull.cache import Cache
        from registry.transfer.pull.pull import Pull

        pull = Pull(self._backend, Cache.default(), parse_ref(ref), progress)
        if layout and (layout != "triton" or format):
            raise BadInput("The only layout is triton, and it does not go with a format.")
        folder = Path(output) if output else None
        if layout:
            pulled = pull.for_triton(folder, force=force, offline=offline, allow_stale=allow_stale)
        else:
            pulled = pull.run(folder, format, force=force, offline=offline, allow_stale=allow_stale)
        if pulled.yanked:
            warnings.warn(yanked_text(f"{pulled.name}:{pulled.version}", pulled.yanked), YankedWarning, stacklevel=3)
        return pulled

    def show(self, ref: str, *, tensors: bool = False) -> Version:
        """Return a version's files, graph metadata, aliases, tags and metrics."""
        return self._backend.call(requests.Show(ref, tensors))

    @staticmethod
    @guarded
    def inspect(path: AnyPath, *, tensors: bool = False) -> Contents:
        """Return the files and graph metadata of a file or folder on disk. It need not be in a registry."""
        from registry.reader.inspect import inspect

        return inspect(Path(path), tensors=tensors)

    def diff(
        self,
        old: AnyPath,
        new: AnyPath | None = None,
        *,
        fail_on: str | Iterable[str] = (),
        run: bool = False,
        inputs: AnyPath | None = None,
        dims: Mapping[str, int] | None = None,
        provider: str | None = None,
        detail: bool = False,
    ) -> Diff:
        """Compare two models or, without `new`, a version with its previous version.

        Each argument is a reference or a path; an existing file takes precedence. The result's `failed_on` lists the
        gates in `fail_on` that failed. `run` also runs both on this machine and compares their outputs, as do the
        options and gates that need it; with `detail` it finds the first node at which they differ.
        """
        from registry.ci.gated_diff import gated_diff

        return gated_diff(
            self._backend,
            old,
            new,
            as_words(fail_on),
            run=run,
            inputs=inputs,
            dims=dims,
            provider=provider,
            detail=detail,
        )

    def check(self, subject: AnyPath, targets: str | Iterable[str] = ()) -> Check:
        """Check whether each target can load a version or a file.

        Without targets, find the oldest onnxruntime release that loads it.
        """
        if isinstance(subject, str) and not is_path(subject):
            return self._backend.call(requests.CheckVersion(subject, as_words(targets)))
        from registry.reader.check import check_file

        return check_file(self._backend, Path(subject), as_words(targets))

    def run(
        self,
        subject: AnyPath,
        *,
        inputs: AnyPath | None = None,
        dims: Mapping[str, int] | None = None,
        provider: str | None = None,
        record: bool = False,
    ) -> Run:
        """Load a version or a file in onnxruntime on this machine, and run it.

        `inputs` names samples, and `dims` the sizes of generated inputs. `record` keeps the result with the version.
        """
        from registry.ci.pyproject import run_settings
        from registry.run.record import run_and_record
        from registry.run.subjects import run_alone

        settings = run_settings(inputs, dims, provider)
        if record:
            return run_and_record(self._backend, subject, settings, dims or ())
        return run_alone(self._backend, subject, settings, dims or ())

    def targets(self) -> list[TargetInfo]:
        return self._backend.call(requests.ListTargets()).targets

    def add_target(self, name: str, file: AnyPath | None = None) -> TargetInfo:
        """Add a target from a file that lists ops or, without `file`, from the installed onnxruntime."""
        from registry.compat.targets import installed, op_list

        return self._backend.call(
            requests.AddTarget(op_list.read_op_list(name, Path(file)) if file else installed.capture(name))
        )

    def remove_target(self, name: str) -> TargetInfo:
        return self._backend.call(requests.RemoveTarget(name))

    def ci(
        self,
        paths: AnyPath | Iterable[AnyPath] = (),
        *,
        accept: str | Iterable[str] = (),
        record: bool | None = None,
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        message: str = "",
        **overrides: Any,
    ) -> Review:
        """Run `registry ci`. `overrides` are settings of [tool.onnx-registry], with `_` in place of `-`.

        `accept` takes `GATE` or `GATE:FILE`. With several models, the keys of `metrics` are `MODEL:KEY`.
        """
        from registry.ci.pyproject import project_settings, with_overrides
        from registry.ci.review import review

        if model_paths := as_paths(paths):
            overrides["paths"] = model_paths
        settings = with_overrides(project_settings(Path()), overrides)
        options = push_options(None, (), tags, metrics, message, None)
        return review(self._backend, settings, options, as_words(accept), record, has_token=self._has_token)

    def models(self) -> list[Model]:
        """List every model, sorted by name."""
        return all_models(self._backend)

    def versions(self, name: str, *, limit: int | None = None) -> Hits:
        """List a model's versions, newest first."""
        return all_hits(self._backend, requests.ListVersions(name), limit)

    def search(
        self,
        query: str = "",
        *,
        all_versions: bool = False,
        limit: int | None = None,
        sort: str = "pushed",
        cursor: str | None = None,
    ) -> Hits:
        """Return the versions that match a query.

        With `limit`, return at most that many; pass the result's `next` as `cursor` to get the next page.
        """
        from registry.index.search.dates import ask_in_local_time

        request = requests.Search(query, all_versions, sort=sort, cursor=cursor)
        return ask_in_local_time(query, lambda text: all_hits(self._backend, replace(request, q=text), limit))

    def ops(self, query: str = "", *, all_versions: bool = False, unsupported_by: str | None = None) -> OpUses:
        """Count the operators that the matching versions use; with `unsupported_by`, only those that target lacks."""
        from registry.index.search.dates import ask_in_local_time

        return ask_in_local_time(
            query, lambda text: self._backend.call(requests.CountOps(text, all_versions, unsupported_by))
        )

    def aliases(self, name: str | None = None) -> list[ListedAlias]:
        """List the aliases that are set or protected, for all models or for the model `name`."""
        return self._backend.call(requests.ListAliases(name)).aliases

    def set_alias(
        self,
        ref: str,
        alias: str,
        *,
        expect: int | None = None,
        fail_on: str | Iterable[str] = (),
        targets: str | Iterable[str] = (),
        require: str | Iterable[str] = (),
        message: str = "",
    ) -> Promoted:
        """Point an alias at a version.

        With `expect`, move it only if it now points at that version (0 means that it must not be set). Raises
        `GateFailed` if a gate from `fail_on` or `targets` fails, or a metric is not as `require` says.
        """
        from registry.ci.move_alias import move_alias

        request = requests.SetAlias(ref, alias, expect, message)
        return move_alias(self._backend, request, as_words(fail_on), as_words(targets), as_words(require))

    def rollback(self, name: str, alias: str, *, message: str = "") -> Alias:
        """Move an alias back to the version that it pointed at before. Each further call goes one step further back."""
        return self._backend.call(requests.RollBack(name, alias, message=message))

    def yank(self, ref: str, reason: str) -> Yanked:
        """Mark a version as bad. It is then never the latest, and cannot be given an alias. No alias moves."""
        return self._remember_yank(self._backend.call(requests.Yank(ref, reason)))

    def unyank(self, ref: str, *, message: str = "") -> Yanked:
        """Undo a yank."""
        return self._remember_yank(self._backend.call(requests.Unyank(ref, message)))

    def _remember_yank(self, result: Yanked) -> Yanked:
        from registry.transfer.pull.cache import Cache
        from registry.transfer.pull.last_answer import Answers

        Answers(Cache.default(), self.address).remember_yank(result)
        return result

    def protect(self, name: str, alias: str, protected: bool = True) -> Alias:
        """Allow only admins to move an alias. `protected=False` lifts the protection."""
        return self._backend.call(requests.Protect(name, alias, protected))

    def remove_alias(self, name: str, alias: str) -> Alias:
        return self._backend.call(requests.RemoveAlias(name, alias))

    def tag(
        self, ref: str, tags: Mapping[str, str | None] | None = None, *, metrics: Mapping[str, float] | None = None
    ) -> Labels:
        """Set tags and metrics. A tag set to None is removed."""
        text_tags = {key: None if value is None else str(value) for key, value in (tags or {}).items()}
        return self._backend.call(requests.SetTags(ref, text_tags, as_numbers(metrics)))

    def describe(
        self, name: str, *, description: str | None = None, owner: str | None = None, card: str | None = None
    ) -> About:
        """Set a model's description, owner or Markdown card. None leaves a field as it is, and "" clears it."""
        return self._backend.call(requests.Describe(name, description, owner, card))

    def about(self, ref: str) -> About:
        """Return a model's description, owner and card. With no card, the version's README.md takes its place."""
        return self._backend.call(requests.GetAbout(ref))

    def reindex(self, ref: str | None = None, *, outdated: bool = False) -> Reindexed:
        """Rebuild the index from the stored files.

        Covers the version `ref`, or all versions, or with `outdated` those that an older release indexed.
        """
        return self._backend.call(requests.Reindex(ref, outdated))

    def log(self, ref: str | None = None, *, limit: int | None = None, after: int | None = None) -> list[Entry]:
        """Return log entries, newest first: all of them, or those of one model, version or alias.

        With `after`, return only the entries whose `seq` is higher, oldest first.
        """
        return all_entries(self._backend, ref, limit, after)

    def follow_log(self, ref: str | None = None, *, after: int | None = None) -> Iterator[Entry]:
        """Yield log entries as they are made, from now or from `after`. It waits out an outage, and never ends."""
        return follow(self._backend, ref, after)

    def aliases_at(self, name: str, at: datetime | str) -> AliasesThen:
        """Return the versions that a model's aliases pointed at, at the time `at`.

        A time without a zone is local time, and a date alone means the end of that day.
        """
        return self._backend.call(requests.GetAliasesAt(name, as_moment(at)))

    def delete(
        self, ref: str, *, all_versions: bool = False, dry_run: bool = False, expect: Iterable[VersionRef] | None = None
    ) -> TrashResult:
        """Move a version, or a whole model, to the trash."""
        with backend_for(self._backend, dry_run=dry_run) as backend:
            return backend.call(requests.Delete(ref, all_versions, dry_run, plan_digest(expect)))

    def restore(self, ref: str, *, all_versions: bool = False) -> TrashResult:
        """Restore a version from the trash. Given a model's name, restore the versions that were deleted last."""
        return self._backend.call(requests.Restore(ref, all_versions))

    def trash(self, name: str | None = None) -> Hits:
        return all_hits(self._backend, requests.ListTrash(name))

    def prune(
        self,
        name: str = "*",
        *,
        keep_last: int | None = None,
        older_than: Duration | None = None,
        dry_run: bool = False,
        expect: Iterable[VersionRef] | None = None,
    ) -> TrashResult:
        """Move old versions to the trash: those that neither `keep_last` nor `older_than` keeps.

        Always keeps the latest version, versions with an alias, and the version that each alias would roll back to.
        """
        seconds = None if older_than is None else int(as_duration(older_than).total_seconds())
        with backend_for(self._backend, dry_run=dry_run) as backend:
            return backend.call(requests.Prune(name, keep_last, seconds, dry_run, plan_digest(expect)))

    def gc(
        self,
        *,
        older_than: Duration = timedelta(seconds=requests.TRASH_SECONDS),
        dry_run: bool = False,
        expect: Iterable[VersionRef] | None = None,
    ) -> GcResult:
        """Purge the versions that have been in the trash for `older_than`, and remove abandoned uploads."""
        with backend_for(self._backend, dry_run=dry_run) as backend:
            return backend.call(requests.Gc(int(as_duration(older_than).total_seconds()), dry_run, plan_digest(expect)))

    def usage(self) -> Usage:
        return self._backend.call(requests.MeasureUsage())

    def verify(self, *, full: bool = True, repair: AnyPath | Iterable[AnyPath] = ()) -> Verified:
        """Read and check every stored byte. With `full=False`, only check that the objects exist.

        `repair` names intact copies of model files, from which damaged chunks are replaced.
        """
        if paths := as_paths(repair):
            from registry.transfer.repair import repair_from

            return repair_from(self._backend, paths)
        return self._backend.call(requests.Verify(full))

    def recover(self, *, salvage: bool = False) -> Recovered:
        """Bring a lost or outdated database, or an outdated store, up to date.

        With `salvage`, continue past damaged or missing journal entries.
        """
        return self._backend.call(requests.Recover(salvage))

    def copy_to(
        self,
        destination: "Registry",
        names: Iterable[str] = (),
        *,
        restore: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Copied:
        """Copy all models, or those in `names`, with their version numbers and history.

        Only what the destination lacks is sent. `restore` also brings back the versions that it has deleted or lost.
        """
        from registry.transfer.copy import copy

        with backend_for(destination._backend, dry_run=dry_run) as target:
            return copy(self._backend, target, as_words(names), restore=restore, dry_run=dry_run, progress=progress)

    def import_mlflow(
        self,
        uri: AnyPath,
        names: str | Iterable[str] = (),
        *,
        into: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Imported:
        """Import the ONNX models of an MLflow server, database or folder: all of them, or those in `names`.

        Only what is new is brought. A version that fails is listed in the result's `failed`, and does not stop the
        others. `into` is the name that one model gets here.
        """
        from registry.transfer.mlflow.address import parse_address
        from registry.transfer.mlflow.run import import_models
        from registry.transfer.mlflow.source import open_source

        address = parse_address(os.fspath(uri))
        with open_source(address) as source, backend_for(self._backend, dry_run=dry_run) as backend:
            return import_models(source, backend, as_words(names), into=into, dry_run=dry_run, progress=progress)

    def whoami(self) -> Caller:
        return self._backend.call(requests.WhoAmI())

    def create_token(
        self, name: str, role: TokenRole, *, patterns: Iterable[str] = (), expires: Duration | None = None
    ) -> NewToken:
        """Create a token. `patterns`, such as `nlp/*`, limit which models a write token may change."""
        return self._backend.call(
            requests.CreateToken(
                name, role, as_words(patterns), None if expires is None else now() + as_duration(expires)
            )
        )

    def tokens(self) -> list[Token]:
        return self._backend.call(requests.ListTokens()).tokens

    def revoke_token(self, name: str) -> Token:
        return self._backend.call(requests.RevokeToken(name))

    def add_webhook(
        self, name: str, url: str, *, events: Iterable[str] = (), patterns: Iterable[str] = ()
    ) -> NewWebhook:
        """Have the server post each new log entry to `url`. `events` and `patterns` narrow it by action and model."""
        return self._backend.call(requests.AddWebhook(name, url, as_words(events), as_words(patterns)))

    def webhooks(self) -> list[Webhook]:
        return self._backend.call(requests.ListWebhooks()).webhooks

    def test_webhook(self, name: str) -> Delivery:
        """Send an event of the type `test` now. The result's `ok` says whether the receiver accepted it."""
        return self._backend.call(requests.PingWebhook(name))

    def remove_webhook(self, name: str) -> Webhook:
        return self._backend.call(requests.RemoveWebhook(name))
