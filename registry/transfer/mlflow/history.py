"""Replays a model's log, to tell what an import wrote from what the team has changed here since."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from registry.records.log import Entry
from registry.records.text import fold
from registry.transfer.mlflow.records import SourceVersion
from registry.transfer.mlflow.translate import ORIGIN_PREFIX

STANDS_FOR = "mlflow.version"
"""A tag that says which of MLflow's versions a version that was pushed here is."""
Value = str | float | None


class Field(NamedTuple):
    kind: Literal["alias", "tag", "metric", "about"]
    key: str
    """Folded."""
    version: int | None = None


class History:
    def __init__(self, entries: Iterable[Entry], origin: str) -> None:
        self.origin = origin
        self.pushes: dict[int, Entry] = {}
        self.current: dict[Field, Value] = {}
        self.imported: dict[Field, Value] = {}
        """The value that an import last gave each field."""
        self.deleted: set[int | None] = set()
        self.yanked: set[int | None] = set()
        self.protected: set[str | None] = set()
        self._stand_ins: dict[int, str | None] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        changes: dict[Field, Value] = {Field("about", key): value or None for key, value in entry.about.items()}
        changes |= {Field("tag", fold(key), entry.version): value for key, value in entry.tags.items()}
        changes |= {Field("metric", fold(key), entry.version): value for key, value in entry.metrics.items()}
        match str(entry.action):
            case "push" if entry.created and entry.version:
                self.pushes[entry.version] = entry
            case "alias" | "rollback":
                changes[Field("alias", entry.alias or "")] = entry.version
            case "delete" | "purge":
                self.deleted.add(entry.version)
                aliases = [field for field in self.current if field.kind == "alias"]
                changes = {field: None for field in aliases if self.current[field] == entry.version}
            case "restore":
                self.deleted.discard(entry.version)
            case "yank":
                self.yanked.add(entry.version)
            case "unyank":
                self.yanked.discard(entry.version)
            case "protect":
                self.protected.add(entry.alias)
            case "unprotect":
                self.protected.discard(entry.alias)
        self.current |= changes
        if entry.origin == self.origin:
            self.imported |= changes
        elif entry.version and STANDS_FOR in entry.tags and not entry.origin.startswith(ORIGIN_PREFIX):
            self._stand_ins[entry.version] = entry.tags[STANDS_FOR]

    def number_of(self, version: SourceVersion) -> int | None:
        """Returns the number that an MLflow version has here, or None if it is not here."""
        push = self.pushes.get(version.number)
        if push and push.origin == self.origin and push.at == version.created:
            return version.number
        return max((number for number, tag in self._stand_ins.items() if tag == str(version.number)), default=None)

    def compare(self, field: Field, theirs: Value) -> Literal["nothing", "take", "conflict"]:
        """Decides on MLflow's value by a three-way merge."""
        base, ours = self.imported.get(field), self.current.get(field)
        if theirs == base or (theirs is None and ours is None):
            return "nothing"
        # A value that both sides have come to is taken too, so that the field follows MLflow again.
        return "take" if ours in (base, theirs) else "conflict"
