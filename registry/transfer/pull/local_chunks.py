"""Reads chunks from files that are already on this machine, to avoid downloading them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from blake3 import blake3

from registry.records.recipes import Recipe, version_digest
from registry.transfer.pull.local_files import local_path


class LocalChunks:
    """Every chunk is checked against its hash, since a file may be unfinished, edited or gone."""

    def __init__(self) -> None:
        self.digests: list[str] = []
        """Those of the versions that were added whole."""
        self._locations: dict[str, list[tuple[Path, list[tuple[int, int]]]]] = {}

    def add(self, folder: Path, recipes: Iterable[Recipe]) -> None:
        for recipe in recipes:
            self.add_file(local_path(folder, recipe.path), recipe)

    def add_version(self, folder: Path, recipes: Sequence[Recipe]) -> None:
        self.digests.append(version_digest(recipes))
        self.add(folder, recipes)

    def add_file(self, path: Path, recipe: Recipe) -> None:
        for chunk_ref, ranges in recipe.ranges().items():
            self._locations.setdefault(chunk_ref.hash, []).append((path, ranges))

    def read(self, chunk_hash: str) -> memoryview | None:
        for path, ranges in self._locations.get(chunk_hash, ()):
            try:
                with open(path, "rb") as file:
                    data = b"".join(file.read(length) for offset, length in ranges if file.seek(offset) >= 0)
            except OSError:
                continue
            if blake3(data).hexdigest() == chunk_hash:
                return memoryview(data)
        return None
