"""A pull: resolve the reference once, then fill the cache or a folder of the user's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from registry.protocol.requests import Backend, FetchChunks
from registry.reader.manifest import resolve
from registry.records.errors import NotFound, RegistryError, Unavailable
from registry.records.push import Progress
from registry.records.recipes import Recipe
from registry.records.refs import Ref, pick_graph
from registry.records.versions import Manifest, Pulled
from registry.transfer.pull.cache import Cache
from registry.transfer.pull.download import local_path, receive
from registry.transfer.pull.folder_lock import folder_lock
from registry.transfer.pull.last_answer import Answers
from registry.transfer.pull.local_chunks import LocalChunks
from registry.transfer.pull.location_folders import make_location_folders
from registry.transfer.pull.output_dir import other_models, place
from registry.transfer.pull.staging_dir import interrupted


class _Superseded(Exception):
    """Another pull got a newer answer for the same reference while this one was downloading."""


@dataclass
class Pull:
    backend: Backend
    cache: Cache
    ref: Ref
    progress: Progress | None = None
    _local_chunks: LocalChunks = field(default_factory=LocalChunks)
    _if_missing: RegistryError | None = None
    """Set while the last answer is used: the error for bytes that are not on this machine."""

    def run(self, output: Path | None, form: str | None, *, force: bool, offline: bool, allow_stale: bool) -> Pulled:
        folder = (output or Path()).absolute()
        write: Callable[[Manifest], Pulled] = self._into_cache
        if form or output:
            write = partial(self._into_folder, folder, form, force)
        return self._resolve_and(write, offline=offline, allow_stale=allow_stale)

    def for_triton(self, output: Path | None, *, force: bool, offline: bool, allow_stale: bool) -> Pulled:
        write = partial(self._into_repository, (output or Path("model_repository")).absolute(), force)
        return self._resolve_and(write, offline=offline, allow_stale=allow_stale)

    def _resolve_and(self, write: Callable[[Manifest], Pulled], *, offline: bool, allow_stale: bool) -> Pulled:
        while True:
            manifest = self._manifest(offline=offline, allow_stale=allow_stale)
            try:
                return write(manifest)
            except _Superseded:
                continue
            except RegistryError as error:
                if error.code in ("wrong-digest", "bad-recipe", "bad-answer"):
                    self._answers.discard(self.ref, manifest)
                raise

    def _into_folder(self, folder: Path, form: str | None, force: bool, manifest: Manifest) -> Pulled:
        graphs, turn = self._graphs(manifest), partial(self._turn, folder, manifest)
        self._reuse(manifest)
        if self._stale:
            self._local_chunks.add(folder, manifest.files)
        if form:
            from registry.transfer.pull.convert import convert

            only = graphs[0] if self.ref.graph else None
            converted = convert(manifest, only, form, self._fetch, folder, self._receive, turn, force=force)
            return self._pulled(manifest, folder, converted)
        place(folder, manifest.files, self._receive, turn, force=force)
        return self._pulled(manifest, folder, graphs, other_models(folder, manifest.files))

    def _into_repository(self, folder: Path, force: bool, manifest: Manifest) -> Pulled:
        from registry.reader.analyse import open_stored
        from registry.transfer.triton.repository import earlier_copies, write_repository

        only = pick_graph(self.ref, manifest.files) if self.ref.graph else None
        self._reuse(manifest)
        for path, recipe in earlier_copies(manifest, folder):
            self._local_chunks.add_file(path, recipe)
        graphs = open_stored(manifest.files, self._fetch, only)
        write_repository(manifest, graphs, folder, self._receive, partial(self._turn, folder, manifest), force=force)
        return self._pulled(manifest, folder, [])

    def _into_cache(self, manifest: Manifest) -> Pulled:
        def write(staging: Path) -> None:
            self._receive(manifest.files, staging)
            make_location_folders(staging, manifest.files)

        graphs, folder = self._graphs(manifest), self.cache.folder(manifest.digest)
        if self.cache.get(manifest.digest):
            make_location_folders(folder, manifest.files)
        else:
            self._reuse(manifest)
            self.cache.fill(manifest, write)
        return self._pulled(manifest, folder, graphs)

    @contextmanager
    def _turn(self, folder: Path, manifest: Manifest) -> Iterator[None]:
        with folder_lock(folder):
            if self._answers.has_moved(self.ref, manifest):
                raise _Superseded
            yield

    @property
    def _answers(self) -> Answers:
        return Answers(self.cache, self.backend.address)

    @property
    def _stale(self) -> bool:
        return self._if_missing is not None

    def _graphs(self, manifest: Manifest) -> list[str]:
        if self.ref.graph:
            return [pick_graph(self.ref, manifest.files)]
        return [file.path for file in manifest.files if file.role == "graph"]

    def _pulled(self, manifest: Manifest, folder: Path, graphs: list[str], others: Sequence[str] = ()) -> Pulled:
        path = local_path(folder, graphs[0]) if len(graphs) == 1 else folder
        return Pulled(manifest.name, manifest.version, manifest.digest, str(path), self._stale, list(others))

    def _manifest(self, *, offline: bool, allow_stale: bool) -> Manifest:
        answers, self._if_missing = self._answers, None
        if offline:
            if not (last := answers.recall(self.ref)):
                raise NotFound(f"{self.ref} is not in the cache. Pull it once without --offline.", "not-cached")
            self._if_missing = NotFound(f"{self._lacking(last)} Pull it while the registry can be asked.", "not-cached")
            return last
        try:
            manifest = resolve(self.backend, self.ref)
        except NotFound as refusal:
            answers.forget(self.ref, refusal)
            raise
        except Unavailable as outage:
            if not (allow_stale and (last := answers.recall(self.ref))):
                raise
            self._if_missing = Unavailable(f"{self._lacking(last)} {outage.message}", outage.code)
            return last
        # Before any byte moves: even if this pull fails, the earlier answer is no longer the last.
        answers.remember(self.ref, manifest)
        return manifest

    def _lacking(self, last: Manifest) -> str:
        return (
            f"{self.ref} last named {last.name}:{last.version}, "
            "whose files are not in the cache or the output folder, or have changed."
        )

    def _reuse(self, manifest: Manifest) -> None:
        if self.cache.recipes(manifest.digest):
            self._local_chunks.add(self.cache.folder(manifest.digest), manifest.files)
            self.cache.mark_used(manifest.digest)
        elif not self.backend.in_process:
            for folder, recipes in self.cache.relatives(manifest.name):
                self._local_chunks.add(folder, recipes)

    def _fetch(self, hashes: list[str]) -> list[memoryview]:
        return self._local_chunks.fetch(hashes, self._download)

    def _download(self, hashes: list[str]) -> Sequence[memoryview]:
        if self._if_missing:
            raise self._if_missing
        return self.backend.call(FetchChunks(hashes))

    def _receive(self, recipes: Sequence[Recipe], folder: Path) -> None:
        for earlier in interrupted(folder):
            self._local_chunks.add(earlier, recipes)
        trusted = self.backend.in_process and not self._stale
        receive(recipes, self._fetch, folder, trusted=trusted, progress=self.progress)
