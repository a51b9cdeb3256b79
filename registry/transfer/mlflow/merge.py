"""Makes the log entries that bring MLflow's later changes over, without undoing those made here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from registry.records.about import AboutField
from registry.records.log import Action, Entry, now
from registry.records.text import clipped, fold
from registry.transfer.mlflow.history import Field, History, Value
from registry.transfer.mlflow.translate import Note


@dataclass
class Merge:
    history: History
    actor: str
    note: Note

    def about(self, theirs: Mapping[AboutField, str]) -> Iterator[Entry]:
        changes = {key: text for key, text in theirs.items() if self._takes(Field("about", key), text or None)}
        if changes:
            yield self._entry("describe", about=changes)

    def labels(self, number: int, tags: Mapping[str, str], metrics: Mapping[str, float]) -> Iterator[Entry]:
        """No metric is removed: MLflow loses one only with its run."""
        kept = {fold(key) for key in tags}
        removed = {key: None for key in self._imported_keys("tag", number) if key not in kept}
        changes: dict[str, dict[str, Value]] = {"tag": {}, "metric": {}}
        replaced = {}
        theirs: dict[Literal["tag", "metric"], Mapping[str, Value]] = {"tag": {**removed, **tags}, "metric": metrics}
        for kind, values in theirs.items():
            for key, value in values.items():
                if self._takes(field := Field(kind, fold(key), number), value):
                    changes[kind][key] = value
                    if (previous := self.history.current.get(field)) is not None:
                        replaced[key] = previous
        if any(changes.values()):
            yield self._entry("tag", version=number, tags=changes["tag"], metrics=changes["metric"], replaced=replaced)

    def aliases(self, theirs: Mapping[str, int], numbers: Mapping[int, int]) -> Iterator[Entry]:
        """`numbers` has the number here of each MLflow version that is here."""
        for alias in sorted({*theirs, *self._imported_keys("alias")}):
            field, number = Field("alias", alias), numbers.get(theirs.get(alias, 0))
            previous = self.history.current.get(field)
            stays = f"the alias {alias} " + (f"stays at version {previous}" if previous else "is not set")
            if alias in theirs and not number:
                self.note("kept", f"{stays}: in MLflow it names version {theirs[alias]}, which was not imported")
            elif number == self.history.imported.get(field) != previous:
                self.note("kept", f"{stays}, as it was changed here: in MLflow it is {_shown(field, number)}")
            elif self._takes(field, number):
                if number != previous and (obstacle := self._obstacle(alias, number)):
                    self.note("kept", f"{stays}: in MLflow it is {_shown(field, number)}, but {obstacle} here")
                elif number not in self.history.yanked:
                    yield self._entry("alias", alias=alias, version=number, previous=previous)

    def _obstacle(self, alias: str, number: int | None) -> str | None:
        if number in self.history.deleted:
            return "that is deleted"
        if number in self.history.yanked:
            return "that is yanked"
        return "the alias is protected" if alias in self.history.protected else None

    def _imported_keys(self, kind: str, number: int | None = None) -> list[str]:
        return [field.key for field in self.history.imported if field.kind == kind and field.version == number]

    def _takes(self, field: Field, theirs: Value) -> bool:
        verdict = self.history.compare(field, theirs)
        if verdict == "conflict":
            what = field.key if field.kind == "about" else f"{field.kind} {field.key}"
            what += f" of version {field.version}" if field.version else ""
            ours = _shown(field, self.history.current.get(field))
            self.note(
                "kept", f"the {what} changed on both sides. It stays {ours}; in MLflow it is {_shown(field, theirs)}"
            )
        return verdict == "take"

    def _entry(self, action: Action, **fields: Any) -> Entry:
        return Entry(seq=0, at=now(), actor=self.actor, action=action, origin=self.history.origin, **fields)


def _shown(field: Field, value: Value) -> str:
    if value is None:
        return "unset"
    return f"version {value}" if field.kind == "alias" else f"'{clipped(str(value), 40)}'"
