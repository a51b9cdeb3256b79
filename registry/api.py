"""The Python API: a thin front over the use cases, wherever they run."""

import math
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import replace

from registry.argument_types import all_guarded, guarded
from registry.arguments import AnyPath, Duration, as_duration, as_moment, as_numbers, as_paths, as_words, push_options
from registry.protocol import requests
from registry.protocol.pagination import all_entries, all_hits, all_models
from registry.records import config
from registry.records.ci import Review
from registry.records.diff import DIFF_GATES, Diff, parse_kinds
from registry.records.errors import BadInput, NotFound
from registry.records.graph import Contents
from registry.records.log import AliasesThen, Entry, now
from registry.records.maintenance import (
    Copied,
    GcResult,
    Recovered,
    TrashResult,
    Usage,
    Verified,
    VersionRef,
    plan_digest,
)
from registry.records.push import Progress, Pushed, PushOptions, PushReport
from registry.records.refs import is_path, parse_ref
from registry.records.targets import Check, TargetInfo
from registry.records.tokens import Caller, NewToken, Token, TokenRole
from registry.records.versions import Alias, Hits, Labels, ListedAlias, Model, OpUses, Pulled, Reindexed, Version

if TYPE_CHECKING:
    from onnx import ModelProto

    from registry.transfer.push.push import Push


@all_guarded
class Registry:
    """A registry of ONNX models. Every method raises `RegistryError`, and may be called from several threads."""

    def __init__(self, backend: requests.Backend) -> None:
        self._backend = backend

    @classmethod
    @guarded
    def open(cls, location: AnyPath | None = None, *, token: str | None = None) -> Self:
        """The registry in a folder or at an address; by default the one that ONNX_REGISTRY_URL names, or your own."""
        where = config.locate(location)
        if where.is_remote:
            from registry.client.backend import RemoteBackend

            return cls(RemoteBackend(where.address, token or where.token))
        from registry.service.backend import LocalBackend

        return cls(LocalBackend(where))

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
        """Make one version: of a file, a ModelProto or, with `bundle`, a whole folder."""
        push = self._push(push_options(name, alias, tags, metrics, message, parent), attach, bundle, dry_run, progress)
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
        """Push files, and every model under folders. One that fails is in the report, and does not stop the others."""
        push = self._push(push_options(name, alias, tags, metrics, message, parent), attach, bundle, dry_run, progress)
        return push.push_all(as_paths(paths))

    def _push(
        self,
        intent: PushOptions,
        attach: AnyPath | Iterable[AnyPath],
        bundle: bool,
        dry_run: bool,
        progress: Progress | None,
    ) -> "Push":
        from registry.ci.provenance import Origins
        from registry.transfer.push.push import Push

        return Push(self._backend, intent, as_paths(attach), Origins().of, bundle, dry_run, progress)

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
        """Fetch a version into the cache, or into the folder `output`. `path` is ready for a runtime."""
        from registry.transfer.pull.cache import Cache
        from registry.transfer.pull.pull import Pull

        pull = Pull(self._backend, Cache.default(), parse_ref(ref), progress)
        if layout:
            if layout != "triton" or format:
                raise BadInput("The only layout is triton, and it does not go with a format.")
            return pull.for_triton(
                Path(output) if output else None, force=force, offline=offline, allow_stale=allow_stale
            )
        return pull.run(Path(output) if output else None, format, force=force, offline=offline, allow_stale=allow_stale)

    def show(self, ref: str, *, tensors: bool = False) -> Version:
        """All that is known of a version."""
        return self._backend.call(requests.Show(ref, tensors))

    @staticmethod
    @guarded
    def inspect(path: AnyPath, *, tensors: bool = False) -> Contents:
        """The same facts, of a file or folder that need not be in any registry."""
        from registry.reader.inspect import inspect

        return inspect(Path(path), tensors=tensors)

    def diff(self, old: AnyPath, new: AnyPath | None = None, *, fail_on: str | Iterable[str] = ()) -> Diff:
        """What changed from one model to another, or in one version since the previous one.

        Each is a reference or a file; an existing file wins. `failed_on` lists the kinds of `fail_on` that apply.
        """
        wanted = parse_kinds(as_words(fail_on), DIFF_GATES)
        if new is None:
            old, new = self._with_previous(os.fspath(old))
        if isinstance(old, str) and isinstance(new, str) and not (is_path(old) or is_path(new)):
            diff = self._backend.call(requests.Compare(old, new))  # the registry compares them, next to the weights
        else:
            from registry.diff.compare import compare
            from registry.reader.open_version import open_version

            diff = compare(open_version(self._backend, old), open_version(self._backend, new))
        if wanted:
            from registry.ci.gates import failing_gates

            graphs = []
            if "nan" in wanted and not all(graph.old for graph in diff.graphs):  # an added graph lists no tensors
                is_stored = isinstance(new, str) and not is_path(new)
                graphs = (self.show(diff.new.label) if is_stored else self.inspect(new)).graphs
            diff.failed_on = [gate.gate for gate in failing_gates(wanted, graphs, diff, None, math.inf)]
        return diff

    def _with_previous(self, reference: str) -> tuple[str, str]:
        version, (_, hash_sign, graph) = self.show(reference.partition("#")[0]), reference.partition("#")
        exact = f"{version.name}:{version.version}"
        if not version.previous:
            raise NotFound(f"{exact} has no earlier version to compare with. Name both sides.", "no-such-version")
        return f"{version.name}:{version.previous}{hash_sign}{graph}", f"{exact}{hash_sign}{graph}"

    def check(self, subject: AnyPath, targets: str | Iterable[str] = ()) -> Check:
        """Whether each target loads a version or a file. With none, the oldest onnxruntime that does."""
        if isinstance(subject, str) and not is_path(subject):
            return self._backend.call(requests.CheckVersion(subject, as_words(targets)))
        from registry.reader.check import check_file

        return check_file(self._backend, Path(subject), as_words(targets))

    def targets(self) -> list[TargetInfo]:
        return self._backend.call(requests.ListTargets()).targets

    def add_target(self, name: str, file: AnyPath | None = None) -> TargetInfo:
        """Of a file that lists ops, or else of the onnxruntime that is installed here."""
        from registry.compat.targets import installed, op_list

        return self._backend.call(
            requests.AddTarget(op_list.read_listing(name, Path(file)) if file else installed.capture(name))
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
        """What `registry ci` does. `overrides` are settings of [tool.onnx-registry], with `_` for `-`."""
        from registry.ci.pyproject import project_settings, with_overrides
        from registry.ci.review import review

        overrides |= {"paths": given} if (given := as_paths(paths)) else {}
        chosen = with_overrides(project_settings(Path()), overrides)
        return review(
            self._backend, chosen, push_options(None, (), tags, metrics, message, None), as_words(accept), record
        )

    def models(self) -> list[Model]:
        """Every model, by name."""
        return all_models(self._backend)

    def versions(self, name: str, *, limit: int | None = None) -> Hits:
        """A model's versions, newest first."""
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
        """The versions that match: all of them, or `limit`, with `next` as the `cursor` for more."""
        from registry.index.search.dates import ask_in_local_time

        request = requests.Search(query, all_versions, sort=sort, cursor=cursor)
        return ask_in_local_time(query, lambda text: all_hits(self._backend, replace(request, q=text), limit))

    def ops(self, query: str = "", *, all_versions: bool = False, unsupported_by: str | None = None) -> OpUses:
        """The operators that the matching versions use, or those of them that a target lacks."""
        from registry.index.search.dates import ask_in_local_time

        return ask_in_local_time(
            query, lambda text: self._backend.call(requests.CountOps(text, all_versions, unsupported_by))
        )

    def aliases(self, name: str | None = None) -> list[ListedAlias]:
        """Those that are set or protected: of every model, or of one."""
        return self._backend.call(requests.ListAliases(name)).aliases

    def set_alias(
        self,
        ref: str,
        alias: str,
        *,
        expect: int | None = None,
        fail_on: str | Iterable[str] = (),
        targets: str | Iterable[str] = (),
    ) -> Alias:
        """With `expect`, only if the alias is now at that version, or for 0 not set. Gates raise `GateFailed`."""
        if fail_on or targets:
            from registry.ci.promote import promote

            return promote(self._backend, requests.SetAlias(ref, alias, expect), as_words(fail_on), as_words(targets))
        return self._backend.call(requests.SetAlias(ref, alias, expect))

    def rollback(self, name: str, alias: str) -> Alias:
        """Move an alias to the version that it named before. Again, it goes further back."""
        return self._backend.call(requests.RollBack(name, alias))

    def protect(self, name: str, alias: str, protected: bool = True) -> Alias:
        """Let only admins move an alias."""
        return self._backend.call(requests.Protect(name, alias, protected))

    def remove_alias(self, name: str, alias: str) -> Alias:
        return self._backend.call(requests.RemoveAlias(name, alias))

    def tag(
        self, ref: str, tags: Mapping[str, str | None] | None = None, *, metrics: Mapping[str, float] | None = None
    ) -> Labels:
        """Set tags and metrics. A tag set to None is removed."""
        given = {key: None if value is None else str(value) for key, value in (tags or {}).items()}
        return self._backend.call(requests.SetTags(ref, given, as_numbers(metrics)))

    def reindex(self, ref: str | None = None, *, outdated: bool = False) -> Reindexed:
        """Work out facts again from the stored bytes: of one version, of all, or of those an older release read."""
        return self._backend.call(requests.Reindex(ref, outdated))

    def log(self, ref: str | None = None, *, limit: int | None = None) -> list[Entry]:
        """Newest first: of everything, or of one model, version or alias."""
        return all_entries(self._backend, ref, limit)

    def aliases_at(self, name: str, at: datetime | str) -> AliasesThen:
        """What the model's aliases named then. A time with no zone is local, and a date alone is its end."""
        return self._backend.call(requests.GetAliasesAt(name, as_moment(at)))

    def delete(
        self, ref: str, *, all_versions: bool = False, dry_run: bool = False, expect: Iterable[VersionRef] | None = None
    ) -> TrashResult:
        """Move a version, or a whole model, to the trash."""
        return self._backend.call(requests.Delete(ref, all_versions, dry_run, plan_digest(expect)))

    def restore(self, ref: str, *, all_versions: bool = False) -> TrashResult:
        """Bring a version back; for a model's name, those that were deleted last."""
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
        """Move to the trash what every given rule lets go, but the latest, the aliased and each alias's previous."""
        seconds = None if older_than is None else int(as_duration(older_than).total_seconds())
        return self._backend.call(requests.Prune(name, keep_last, seconds, dry_run, plan_digest(expect)))

    def gc(
        self,
        *,
        older_than: Duration = timedelta(seconds=requests.TRASH_SECONDS),
        dry_run: bool = False,
        expect: Iterable[VersionRef] | None = None,
    ) -> GcResult:
        """Free what has been in the trash that long, and abandoned uploads."""
        return self._backend.call(
            requests.Gc(int(as_duration(older_than).total_seconds()), dry_run, plan_digest(expect))
        )

    def usage(self) -> Usage:
        return self._backend.call(requests.MeasureUsage())

    def verify(self, *, full: bool = True, repair: AnyPath | Iterable[AnyPath] = ()) -> Verified:
        """Read every stored byte, or with `full=False` only list it. `repair` names good copies to heal from."""
        if paths := as_paths(repair):
            from registry.transfer.repair import repair_from

            return repair_from(self._backend, paths)
        return self._backend.call(requests.Verify(full))

    def recover(self, *, salvage: bool = False) -> Recovered:
        """Bring a lost or older database, or an older store, up to date. `salvage` goes on past a damaged journal."""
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
        """Copy all models, or those named, with their numbers and history. Only what is missing is sent.

        `restore` also brings back the versions that the destination has deleted or lost.
        """
        from registry.transfer.copy import copy

        if destination.address == self.address:
            raise BadInput("The source and the destination are the same registry.")
        return copy(
            self._backend, destination._backend, as_words(names), restore=restore, dry_run=dry_run, progress=progress
        )

    def whoami(self) -> Caller:
        return self._backend.call(requests.WhoAmI())

    def create_token(
        self, name: str, role: TokenRole, *, patterns: Iterable[str] = (), expires: Duration | None = None
    ) -> NewToken:
        """`patterns`, such as `nlp/*`, limit which models a write token may change."""
        return self._backend.call(
            requests.CreateToken(
                name, role, as_words(patterns), None if expires is None else now() + as_duration(expires)
            )
        )

    def tokens(self) -> list[Token]:
        return self._backend.call(requests.ListTokens()).tokens

    def revoke_token(self, name: str) -> Token:
        return self._backend.call(requests.RevokeToken(name))
