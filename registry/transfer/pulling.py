"""A pull: resolve the reference once, then fill the cache or a folder of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from registry.records.errors import Damaged, NotFound, Unavailable
from registry.records.names import Ref, pick_graph
from registry.records.pushes import Progress
from registry.records.recipes import Recipe, check_recipes, version_digest
from registry.records.requests import Backend, FetchChunks, Resolve, Show
from registry.records.versions import Manifest, Pulled
from registry.transfer.cache import Cache
from registry.transfer.donors import Donors
from registry.transfer.placing import other_models, place
from registry.transfer.receiving import place_of, receive
from registry.transfer.staging import interrupted


def resolve(backend: Backend, ref: Ref) -> Manifest:
    """Checked, since its paths and its digest will name files here."""
    manifest = backend.call(Resolve(str(ref)))
    check_recipes(manifest.files)
    if version_digest(manifest.files) != manifest.digest or not manifest.digest.startswith(ref.digest or ""):
        raise Damaged(f"The files that the registry lists for {ref} do not have its digest.", "wrong-digest")
    return manifest


@dataclass
class Pull:
    backend: Backend
    cache: Cache
    ref: Ref
    progress: Progress | None = None
    _donors: Donors = field(default_factory=Donors)

    def run(self, output: Path | None, form: str | None, *, force: bool, offline: bool, allow_stale: bool) -> Pulled:
        manifest, stale = self._manifest(offline=offline, allow_stale=allow_stale)
        only = pick_graph(self.ref, manifest.files) if self.ref.graph else None
        graphs = [only] if only else [file.path for file in manifest.files if file.role == "graph"]
        if form or output:
            folder = (output or Path()).absolute()
            self._reuse(manifest)
            if form:
                from registry.transfer.converting import convert

                graphs = convert(manifest, only, form, self._fetch, folder, self._receive, force=force)
            else:
                place(folder, manifest.files, self._receive, force=force)
        else:
            folder = self.cache.folder(manifest.digest)
            if not self.cache.get(manifest.digest):
                self._reuse(manifest)
                self.cache.fill(manifest, lambda staging: self._receive(manifest.files, staging))
            self.cache.remember(self.backend.address, self.ref, manifest)
        path = place_of(folder, graphs[0]) if len(graphs) == 1 else folder
        others = other_models(folder, manifest.files) if output and not form else []
        return Pulled(manifest.name, manifest.version, manifest.digest, str(path), stale, others)

    def for_triton(self, output: Path | None, *, force: bool, offline: bool, allow_stale: bool) -> Pulled:
        from registry.transfer.triton import write_repository

        manifest, stale = self._manifest(offline=offline, allow_stale=allow_stale)
        self._reuse(manifest)
        if stale:
            from registry.transfer.examining import examine

            graphs = examine(manifest.files, self._fetch)
        else:
            graphs = self.backend.call(Show(f"{manifest.name}:{manifest.version}", tensors=True)).graphs
        only = pick_graph(self.ref, manifest.files) if self.ref.graph else None
        folder = (output or Path("model_repository")).absolute()
        write_repository(
            manifest, [graph for graph in graphs if only in (None, graph.path)], folder, self._receive, force=force
        )
        return Pulled(manifest.name, manifest.version, manifest.digest, str(folder), stale)

    def _manifest(self, *, offline: bool, allow_stale: bool) -> tuple[Manifest, bool]:
        if offline:
            if last := self._last_answer():
                return last, True
            raise NotFound(f"{self.ref} is not in the cache. Pull it once without --offline or -o.", "not-cached")
        try:
            return resolve(self.backend, self.ref), False
        except Unavailable:
            if allow_stale and (last := self._last_answer()):
                return last, True
            raise

    def _last_answer(self) -> Manifest | None:
        answer = self.cache.recall(self.backend.address, self.ref)
        cached = answer and self.cache.get(answer.digest)
        return Manifest(answer.name, answer.version, answer.digest, cached.files) if answer and cached else None

    def _reuse(self, manifest: Manifest) -> None:
        if self.cache.get(manifest.digest):
            self._donors.add(self.cache.folder(manifest.digest), manifest.files)
        elif not self.backend.in_process:
            for folder, recipes in self.cache.relatives(manifest.name):
                self._donors.add(folder, recipes)

    def _fetch(self, hashes: list[str]) -> list[memoryview]:
        return self._donors.fetch(hashes, lambda rest: self.backend.call(FetchChunks(rest)))

    def _receive(self, recipes: Sequence[Recipe], folder: Path) -> None:
        for earlier in interrupted(folder):
            self._donors.add(earlier, recipes)
        receive(recipes, self._fetch, folder, trusted=self.backend.in_process, progress=self.progress)
