"""Chunks that files on this machine already hold, and so need not travel."""

from collections.abc import Iterable
from pathlib import Path

from blake3 import blake3

from registry.records.recipes import Recipe
from registry.store.assembly import Fetch
from registry.transfer.receiving import place_of


class Donors:
    """Nothing is taken on trust: a file may be unfinished, edited or gone."""

    def __init__(self) -> None:
        self._places: dict[str, list[tuple[Path, list[tuple[int, int]]]]] = {}

    def add(self, folder: Path, recipes: Iterable[Recipe]) -> None:
        for recipe in recipes:
            path, ranges = place_of(folder, recipe.path), {piece: [] for piece in recipe.pieces()}  # type: ignore[var-annotated]
            for span in recipe.spans():
                ranges[span.piece].append((span.offset, span.length))
            for piece, parts in ranges.items():
                self._places.setdefault(piece.hash, []).append((path, parts))

    def fetch(self, hashes: list[str], otherwise: Fetch) -> list[memoryview]:
        found = {one: data for one in hashes if (data := self._read(one))}
        if rest := [one for one in dict.fromkeys(hashes) if one not in found]:
            found |= zip(rest, otherwise(rest), strict=True)
        return [found[one] for one in hashes]

    def _read(self, chunk_hash: str) -> memoryview | None:
        for path, ranges in self._places.get(chunk_hash, ()):
            try:
                with open(path, "rb") as file:
                    data = b"".join(file.read(length) for offset, length in ranges if file.seek(offset) >= 0)
            except OSError:
                continue
            if blake3(data).hexdigest() == chunk_hash:
                return memoryview(data)
        return None
