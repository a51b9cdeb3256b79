"""A pull, from top to bottom.

1. Resolve the reference to a manifest. Offline, use the registry's last answer.
2. Tell the downloader which local files may already have some of the chunks.
3. Pass the downloader to the destination: the cache, an output folder, or a Triton model repository. For REF#FILE,
   the destination gets only the files that go with that one.

A pull into a folder starts again if another pull has meanwhile resolved the reference to a different version.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from registry.protocol.requests import Backend
from registry.reader.manifest import resolve
from registry.reader.select_files import select_files
from registry.records.errors import NotFound, RegistryError, Unavailable
from registry.records.push import Progress
from registry.records.recipes import Recipe
from registry.records.refs import Ref, main_graphs, pick_file
from registry.records.versions import Manifest, Pulled
from registry.records.yanks import yanked_text
from registry.transfer.pull.cache import Cache
from registry.transfer.pull.download import Downloader
from registry.transfer.pull.last_answer import Answers
from registry.transfer.pull.local_files import local_path
from registry.transfer.pull.location_folders import make_location_folders
from registry.transfer.pull.other_graphs import OtherGraphs
from registry.transfer.pull.output_dir import OutputDir, Superseded


class Pull:
    def __init__(self, backend: Backend, cache: Cache, ref: Ref, progress: Progress | None = None) -> None:
        self._backend = backend
        self._cache = cache
        self._ref = ref
        self._answers = Answers(cache, backend.address)
        self._downloader = Downloader(backend, progress)

    def run(self, output: Path | None, form: str | None, *, force: bool, offline: bool, allow_stale: bool) -> Pulled:
        folder = (output or Path()).absolute()
        while True:
            manifest = self._resolve(offline=offline, allow_stale=allow_stale)
            with suppress(Superseded), self._discard_if_invalid(manifest):
                if output or form:
                    return self._into_folder(manifest, folder, form, force=force)
                return self._into_cache(manifest)

    def for_triton(self, output: Path | None, *, force: bool, offline: bool, allow_stale: bool) -> Pulled:
        folder = (output or Path("model_repository")).absolute()
        while True:
            manifest = self._resolve(offline=offline, allow_stale=allow_stale)
            with suppress(Superseded), self._discard_if_invalid(manifest):
                return self._into_triton_repository(manifest, folder, force=force)

    def _resolve(self, *, offline: bool, allow_stale: bool) -> Manifest:
        """Returns the manifest. If that is the registry's last answer, the downloader is set offline."""
        self._downloader.offline_error = None
        if offline:
            if not (last := self._last_answer()):
                raise NotFound(f"{self._ref} is not in the cache. Pull it once without --offline.", "not-cached")
            message = f"{self._missing_files_message(last)} Pull it while the registry can be asked."
            self._downloader.offline_error = NotFound(message, "not-cached")
            return last
        try:
            manifest = resolve(self._backend, self._ref)
        except NotFound as refusal:
            self._answers.forget(self._ref, refusal)
            raise
        except Unavailable as outage:
            if not (allow_stale and (last := self._last_answer())):
                raise
            message = f"{self._missing_files_message(last)} {outage.message}"
            self._downloader.offline_error = Unavailable(message, outage.code)
            return last
        # Saved before the download: even if this pull fails, the earlier answer is out of date.
        self._answers.remember(self._ref, manifest)
        return manifest

    def _last_answer(self) -> Manifest | None:
        """A version that is known to be yanked is not the latest, even if it was at the last pull."""
        last = self._answers.recall(self._ref)
        if last and last.yanked and self._ref == Ref(self._ref.name, graph=self._ref.graph):
            raise NotFound(
                f"{yanked_text(f'{last.name}:{last.version}', last.yanked)} It was the latest at the last pull, and "
                f"only the registry knows which is now. Pull {last.name} while it can be asked, or name a version.",
                "not-cached",
            )
        return last

    def _into_cache(self, manifest: Manifest) -> Pulled:
        named = self._named_file(manifest)
        for selected in dict.fromkeys([None, named]):  # the whole version serves every pull
            if cached := self._cache.get(manifest.digest, selected):
                make_location_folders(self._cache.folder(manifest.digest, selected), cached.files)
                break
        else:
            self._reuse_cached_chunks(manifest)
            files = self._files(manifest)
            selected = named if len(files) < len(manifest.files) else None
            self._cache.fill(replace(manifest, files=files), self._downloader, selected)
        return self._result(manifest, self._cache.folder(manifest.digest, selected), self._shown_paths(manifest))

    def _into_folder(self, manifest: Manifest, folder: Path, form: str | None, *, force: bool) -> Pulled:
        self._reuse_cached_chunks(manifest)
        if self._downloader.offline:
            self._downloader.local_chunks.add(folder, manifest.files)
        output = OutputDir(folder, self._answers, self._ref, manifest, force)
        if form:
            from registry.transfer.pull.convert import convert

            graphs = convert(manifest, self._named_file(manifest), form, output, self._downloader)
            return self._result(manifest, folder, graphs)
        output.place(files := self._files(manifest), self._downloader)
        others = OtherGraphs(folder, files, manifest.files).of_other_versions()
        return self._result(manifest, folder, self._shown_paths(manifest), others)

    def _into_triton_repository(self, manifest: Manifest, folder: Path, *, force: bool) -> Pulled:
        from registry.transfer.triton.repository import earlier_copies, write_repository

        only = self._named_file(manifest)
        self._reuse_cached_chunks(manifest)
        for path, recipe in earlier_copies(manifest, folder):
            self._downloader.local_chunks.add_file(path, recipe)
        output = OutputDir(folder, self._answers, self._ref, manifest, force)
        write_repository(manifest, only, output, self._downloader)
        return self._result(manifest, folder, [])

    def _reuse_cached_chunks(self, manifest: Manifest) -> None:
        """Offers the downloader this version's cached files and, to save network traffic, its model's if need be."""
        for folder, recipes in self._cache.use_copies(manifest.digest):
            self._downloader.local_chunks.add(folder, recipes)
        if not self._backend.in_process and not self._cache.recipes(manifest.digest):
            for folder, recipes in self._cache.recent_versions(manifest.name):
                self._downloader.local_chunks.add_version(folder, recipes)

    @contextmanager
    def _discard_if_invalid(self, manifest: Manifest) -> Iterator[None]:
        """Drops the saved answer if the download shows that the manifest is wrong."""
        try:
            yield
        except RegistryError as error:
            if error.code in ("wrong-digest", "bad-recipe", "bad-answer"):
                self._answers.discard(self._ref, manifest)
            raise

    def _named_file(self, manifest: Manifest) -> str | None:
        return pick_file(self._ref, manifest.files) if self._ref.graph else None

    def _files(self, manifest: Manifest) -> list[Recipe]:
        named = self._named_file(manifest)
        return select_files(manifest.files, named, self._downloader.fetch) if named else manifest.files

    def _shown_paths(self, manifest: Manifest) -> list[str]:
        return [named] if (named := self._named_file(manifest)) else main_graphs(manifest.files)

    def _result(self, manifest: Manifest, folder: Path, paths: list[str], others: Sequence[str] = ()) -> Pulled:
        path = local_path(folder, paths[0]) if len(paths) == 1 else folder
        stale = self._downloader.offline
        return Pulled(
            manifest.name,
            manifest.version,
            manifest.digest,
            str(path),
            stale,
            list(others),
            str(folder),
            manifest.yanked,
        )

    def _missing_files_message(self, last: Manifest) -> str:
        return (
            f"{self._ref} last named {last.name}:{last.version}, "
            "whose files are not in the cache or the output folder, or have changed."
        )
