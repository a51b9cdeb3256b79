"""The interface of an object store, which `Folder` and `Bucket` implement."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from registry.records.recipes import Bytes


class Listed(NamedTuple):
    key: str
    size: int


class Objects(Protocol):
    address: str
    is_remote: bool
    """True if a read costs much more than that of a local file."""
    parallel: int
    """How many small reads are worth making at once."""

    def put(self, objects: Iterable[tuple[str, Sequence[Bytes]]]) -> dict[str, str]:
        """Write each key's parts as one object. Each write is atomic, and all are durable on return.

        Returns the tag of each key, if the store has tags.
        """

    def get(self, key: str) -> bytes | None: ...

    def tag(self, key: str) -> str | None:
        """A text that changes when the object does, such as an ETag. None if it is missing, or the store has none."""

    def presign(self, key: str) -> str | None:
        """A short-lived address from which anyone can get the object, or None if this kind of store has none."""

    def list(self, prefix: str, after: str = "") -> Iterator[Listed]:
        """The objects under `prefix`, which ends with a slash, in order of key and starting past `after`."""

    def delete(self, keys: Sequence[str]) -> None:
        """Delete the objects. Missing keys are ignored."""

    def check_writable(self, key: str) -> None:
        """Raise what a `put` of a small object with this key would raise now, such as for a full disk."""

    def keeps_deleted(self) -> bool:
        """True if a deleted object still takes up space, as in a versioned bucket."""
