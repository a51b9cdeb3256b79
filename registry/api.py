"""The Python API: a thin front over the use cases, wherever they run."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar

from msgspec.structs import replace

from registry.records import requests, settings
from registry.records.diffs import Diff
from registry.records.errors import BadInput, as_registry_error
from registry.records.facts import Contents
from registry.records.gates import Review
from registry.records.limits import PAGE_SIZE
from registry.records.log import AliasesThen, Entry, now
from registry.records.names import is_path, parse_ref
from registry.records.pushes import Intent, Progress, Pushed, PushReport
from registry.records.targets import Check, TargetInfo
from registry.records.tokens import Caller, NewToken, Role, Token
from registry.records.upkeep import Collected, Copied, Moved, Named, Recovered, Usage, Verified, seal
from registry.records.versions import Alias, Hits, Labels, Model, OpUses, Pulled, Reindexed, Version

if TYPE_CHECKING:
    from onnx import ModelProto

AnyPath = str | os.PathLike[str]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _plain_errors(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """So that callers have one kind of error to catch."""

    @wraps(method)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise as_registry_error(error) from error

    return guarded


class Registry:
    """A registry of ONNX models. Every method raises `RegistryError`, and may be called from several threads."""

    def __init__(self, backend: requests.Backend) -> None:
        self._backend = backend

    @classmethod
    def open(cls, location: AnyPath | None = None, *, token: str | None = None) -> Self:
        """The registry in a folder or at an address; by default the one that ONNX_REGISTRY_URL names, or your own."""
        where = settings.locate(location)
        if where.is_remote:
            from registry.client.remote import RemoteBackend

            return cls(RemoteBackend(where.address, token or where.token))
        from registry.service.local import LocalBackend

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

    @_plain_errors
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
        from registry.ci.provenance import Origins
        from registry.transfer.pushing import push_one

        intent = _intent(name, alias, tags, metrics, message, parent)
        source = Path(model) if isinstance(model, str | os.PathLike) else model
        return push_one(
            self._backend,
            source,
            intent,
            _paths(attach),
            Origins().of,
            bundle=bundle,
            dry_run=dry_run,
            progress=progress,
        )

    @_plain_errors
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
        from registry.ci.provenance import Origins
        from registry.transfer.pushing import push_paths

        intent = _intent(name, alias, tags, metrics, message, parent)
        return push_paths(
            self._backend,
            _paths(paths),
            intent,
            _paths(attach),
            Origins().of,
            bundle=bundle,
            dry_run=dry_run,
            progress=progress,
        )

    @_plain_errors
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
        from registry.transfer.cache import Cache
        from registry.transfer.pulling import Pull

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
        return self._call(requests.Show(ref, tensors))

    @staticmethod
    @_plain_errors
    def inspect(path: AnyPath, *, tensors: bool = False) -> Contents:
        """The same facts, of a file or folder that need not be in any registry."""
        from registry.transfer.inspecting import inspect

        return inspect(Path(path), tensors=tensors)

    @_plain_errors
    def diff(self, old: AnyPath, new: AnyPath) -> Diff:
        """What changed from one model to another. Each is a reference or a file; an existing file wins."""
        if isinstance(old, str) and isinstance(new, str) and not (is_path(old) or is_path(new)):
            return self._call(requests.Compare(old, new))  # where the weights are
        from registry.diff.comparing import compare
        from registry.sides import open_side

        return compare(open_side(self._backend, old), open_side(self._backend, new))

    @_plain_errors
    def check(self, subject: AnyPath, targets: str | Iterable[str] = ()) -> Check:
        """Whether each target loads a version or a file. With none, the oldest onnxruntime that does."""
        if isinstance(subject, str) and not is_path(subject):
            return self._call(requests.CheckVersion(subject, _words(targets)))
        from registry.sides import check_file

        return check_file(self._backend, Path(subject), _words(targets))

    def targets(self) -> list[TargetInfo]:
        return self._call(requests.ListTargets()).targets

    @_plain_errors
    def add_target(self, name: str, file: AnyPath | None = None) -> TargetInfo:
        """Of a file that lists ops, or else of the onnxruntime that is installed here."""
        from registry.compat import listing, probing

        return self._call(requests.AddTarget(listing.read_listing(name, Path(file)) if file else probing.capture(name)))

    def remove_target(self, name: str) -> TargetInfo:
        return self._call(requests.RemoveTarget(name))

    @_plain_errors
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
        from registry.ci.reviewing import review
        from registry.ci.settings import project_settings

        overrides |= {"paths": list(map(str, found))} if (found := _paths(paths)) else {}
        lists = ("targets", "fail_on", "aliases", "attach")
        overrides |= {key: list(map(str, _words(overrides[key]))) for key in lists if key in overrides}
        chosen = replace(project_settings(Path()), **overrides)
        return review(self._backend, chosen, _intent(None, (), tags, metrics, message, None), _words(accept), record)

    def models(self) -> list[Model]:
        """Every model, by name."""
        page = self._call(requests.ListModels(PAGE_SIZE))
        found = page.models
        while page.next:
            page = self._call(requests.ListModels(PAGE_SIZE, page.next))
            found += page.models
        return found

    def versions(self, name: str, *, limit: int | None = None) -> Hits:
        """A model's versions, newest first."""
        return self._pages(requests.ListVersions(name), limit)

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
        return self._pages(requests.Search(query, all_versions, sort=sort, cursor=cursor), limit)

    def ops(self, query: str = "", *, all_versions: bool = False, unsupported_by: str | None = None) -> OpUses:
        """The operators that the matching versions use, or those of them that a target lacks."""
        return self._call(requests.CountOps(query, all_versions, unsupported_by))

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
            from registry.ci.promoting import promote

            return promote(self._backend, requests.SetAlias(ref, alias, expect), _words(fail_on), _words(targets))
        return self._call(requests.SetAlias(ref, alias, expect))

    def rollback(self, name: str, alias: str) -> Alias:
        """Move an alias to the version that it named before. Again, it goes further back."""
        return self._call(requests.RollBack(name, alias))

    def protect(self, name: str, alias: str, protected: bool = True) -> Alias:
        """Let only admins move an alias."""
        return self._call(requests.Protect(name, alias, protected))

    def remove_alias(self, name: str, alias: str) -> Alias:
        return self._call(requests.RemoveAlias(name, alias))

    def tag(
        self, ref: str, tags: Mapping[str, str | None] | None = None, *, metrics: Mapping[str, float] | None = None
    ) -> Labels:
        """Set tags and metrics. A tag set to None is removed."""
        given = {key: None if value is None else str(value) for key, value in (tags or {}).items()}
        return self._call(requests.Label(ref, given, _numbers(metrics)))

    def reindex(self, ref: str | None = None, *, outdated: bool = False) -> Reindexed:
        """Work out facts again from the stored bytes: of one version, of all, or of those an older release read."""
        return self._call(requests.Reindex(ref, outdated))

    def log(self, ref: str | None = None, *, limit: int | None = None) -> list[Entry]:
        """Newest first: of everything, or of one model, version or alias."""
        page = self._call(requests.ReadLog(ref, _page_size(limit, 0)))
        found = page.entries
        while page.next and _page_size(limit, len(found)):
            page = self._call(requests.ReadLog(ref, _page_size(limit, len(found)), page.next))
            found += page.entries
        return found

    def aliases_at(self, name: str, at: datetime) -> AliasesThen:
        """What the model's aliases named then. A time with no zone is local."""
        return self._call(requests.LookBack(name, at.astimezone()))

    def delete(
        self, ref: str, *, all_versions: bool = False, dry_run: bool = False, expect: Iterable[Named] | None = None
    ) -> Moved:
        """Move a version, or a whole model, to the trash."""
        return self._call(requests.Delete(ref, all_versions, dry_run, seal(expect)))

    def restore(self, ref: str, *, all_versions: bool = False) -> Moved:
        """Bring a version back; for a model's name, those that were deleted last."""
        return self._call(requests.Restore(ref, all_versions))

    def trash(self, name: str | None = None) -> Hits:
        return self._pages(requests.ListTrash(name), None)

    def prune(
        self,
        name: str = "*",
        *,
        keep_last: int | None = None,
        older_than: timedelta | None = None,
        dry_run: bool = False,
        expect: Iterable[Named] | None = None,
    ) -> Moved:
        """Move to the trash what every given rule lets go, but the latest, the aliased and each alias's previous."""
        seconds = None if older_than is None else int(older_than.total_seconds())
        return self._call(requests.Prune(name, keep_last, seconds, dry_run, seal(expect)))

    def gc(
        self,
        *,
        older_than: timedelta = timedelta(seconds=requests.TRASH_SECONDS),
        dry_run: bool = False,
        expect: Iterable[Named] | None = None,
    ) -> Collected:
        """Free what has been in the trash that long, and abandoned uploads."""
        return self._call(requests.Collect(int(older_than.total_seconds()), dry_run, seal(expect)))

    def usage(self) -> Usage:
        return self._call(requests.MeasureUsage())

    @_plain_errors
    def verify(self, *, full: bool = False, repair: AnyPath | Iterable[AnyPath] = ()) -> Verified:
        """Check the structure or, with `full`, every byte. `repair` names good copies to heal damage from."""
        if paths := _paths(repair):
            from registry.transfer import repairing

            return repairing.repair(self._backend, paths)
        return self._call(requests.Verify(full))

    def recover(self) -> Recovered:
        """Rebuild a lost database, or bring an old backup up to date, from the store."""
        return self._call(requests.Recover())

    @_plain_errors
    def copy_to(
        self,
        destination: "Registry",
        names: Iterable[str] = (),
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Copied:
        """Copy all models, or those named, with their numbers and history. Only what is missing is sent."""
        from registry.transfer.copying import copy

        if destination.address == self.address:
            raise BadInput("The source and the destination are the same registry.")
        return copy(self._backend, destination._backend, _words(names), dry_run=dry_run, progress=progress)

    def whoami(self) -> Caller:
        return self._call(requests.WhoAmI())

    def create_token(
        self, name: str, role: Role, *, patterns: Iterable[str] = (), expires: timedelta | None = None
    ) -> NewToken:
        """`patterns`, such as `nlp/*`, limit which models a write token may change."""
        return self._call(
            requests.CreateToken(name, role, _words(patterns), None if expires is None else now() + expires)
        )

    def tokens(self) -> list[Token]:
        return self._call(requests.ListTokens()).tokens

    def revoke_token(self, name: str) -> Token:
        return self._call(requests.RevokeToken(name))

    @_plain_errors
    def _call(self, request: requests.Request[_Result]) -> _Result:
        return self._backend.call(request)

    def _pages(self, request: requests.Search | requests.ListVersions | requests.ListTrash, limit: int | None) -> Hits:
        size = partial(_page_size, limit)
        hits = self._call(replace(request, limit=size(0)))
        while hits.next and size(len(hits)):
            page = self._call(replace(request, limit=size(len(hits)), cursor=hits.next))
            hits.results += page.results
            hits.next = page.next
        return hits


def _page_size(limit: int | None, held: int) -> int:
    return PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - held)


def _words(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _paths(given: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(one) for one in given]


def _numbers(metrics: Mapping[str, float] | None) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in (metrics or {}).items()}  # NumPy's and PyTorch's scalars too
    except (TypeError, ValueError) as error:
        raise BadInput(f"A metric must be a number: {error}.", "bad-metric") from None


def _intent(
    name: str | None,
    alias: str | Iterable[str],
    tags: Mapping[str, str] | None,
    metrics: Mapping[str, float] | None,
    message: str,
    parent: str | None,
) -> Intent:
    intent = Intent(
        name="unnamed" if name is None else name,
        aliases=_words(alias),
        tags={key: str(value) for key, value in (tags or {}).items()},
        metrics=_numbers(metrics),
        message=message,
        parent=parent,
    ).checked()
    return replace(intent, name="") if name is None else intent
