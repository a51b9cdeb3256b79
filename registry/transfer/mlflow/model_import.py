"""Imports one model: first the versions that are new, then what has changed about the others."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from registry.protocol.pagination import all_entries
from registry.protocol.requests import Backend
from registry.records.errors import Conflict, RegistryError, as_registry_error
from registry.records.graph import Notice
from registry.records.limits import MESSAGE_CHARS
from registry.records.log import Entry
from registry.records.maintenance import Imported, ImportedModel
from registry.records.push import PushOptions
from registry.records.text import first_few
from registry.transfer.mlflow import artifacts, translate
from registry.transfer.mlflow.history import STANDS_FOR, History
from registry.transfer.mlflow.merge import Merge
from registry.transfer.mlflow.read_ahead import read_ahead
from registry.transfer.mlflow.records import SourceModel, SourceRun, SourceVersion
from registry.transfer.mlflow.source import Source
from registry.transfer.mlflow.upload import FATAL, Recorder
from registry.transfer.push.size_limits import check_version_size


@dataclass
class ModelImport:
    source: Source
    backend: Backend
    actor: str
    model: SourceModel
    versions: list[SourceVersion]
    name: str
    history: History
    report: Imported
    advance: Callable[[], None]

    def __post_init__(self) -> None:
        self._result = ImportedModel(self.name, self.model.name)
        self._recorder = Recorder(self.backend, self.name, self._on_result)
        self._notes = defaultdict[tuple[str, str], dict[int | None, None]](dict)

    def run(self) -> None:
        earlier = [version for version in self.versions if self.history.number_of(version)]
        self._result.existing = len(earlier)
        new = [version for version in self.versions if not self.history.number_of(version)]
        for version, details in read_ahead(self._details, new):
            with self._reporting(version.number, "was not imported"):
                self._import_version(version, *details.result())
            self.advance()
        self._recorder.flush()
        if any(map(self.history.number_of, self.versions)) or self.history.imported:
            self._merge(earlier)
            self.report.models.append(self._result)
            if self.name != self.model.name:
                self.report.renamed.append(Notice("renamed", f"The model '{self.model.name}' is {self.name} here."))
        elif not self.versions:
            self._note()("no-versions", "the model, which has no versions")
        self._report_notes()

    def _details(self, version: SourceVersion) -> tuple[artifacts.Selection, SourceRun]:
        return artifacts.select(self.source, version), self.source.run(version)

    def _import_version(self, version: SourceVersion, selection: artifacts.Selection, run: SourceRun) -> None:
        note = self._note(version.number)
        with tempfile.TemporaryDirectory(prefix="registry-import-", ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch).resolve()
            if push := self.history.pushes.get(version.number):
                raise self._number_taken(push)
            for notice in selection.left_out:
                note(notice.code, notice.message)
            entry = self._push_entry(version, run)
            if self.report.dry_run:
                self._result.bytes += sum(selection.files.sizes[path] for path in selection.graphs + selection.others)
            else:
                try:
                    files = artifacts.download(self.source, selection, folder)
                except RegistryError as error:
                    raise type(error)(error.message.replace(f"{folder}{os.sep}", ""), error.code) from None
                check_version_size(files, PushOptions(name=self.name, tags=version.tags, message=entry.message))
                unused = sorted(selection.files.sizes.keys() - files.files.keys())
                if unused and "MLmodel" not in unused:
                    note("not-a-model-file", f"the files beside the model ({first_few(unused)})")
                entry = self._recorder.with_files(entry, files)
        self._record(entry)

    def _number_taken(self, push: Entry) -> Conflict:
        ref = f"{self.name}:{push.version}"
        if push.origin == self.history.origin:
            holder = "an earlier version that MLflow gave the same number"
        else:
            holder = f"which {push.actor} pushed here on {push.at:%Y-%m-%d}"
        return Conflict(
            f"Its number is taken by {ref}, {holder}. If that is the same model, run `registry tag set {ref} "
            f"{STANDS_FOR}={push.version}`. If not, push MLflow's files as a new version, and give that one the tag.",
            "number-taken",
        )

    def _push_entry(self, version: SourceVersion, run: SourceRun) -> Entry:
        note = self._note(version.number)
        for problem in run.problems:
            note("no-run", problem)
        message = translate.text(version.description, MESSAGE_CHARS, "the description", note)
        return Entry(
            seq=0,
            at=version.created,
            actor=version.user or run.user or "mlflow",
            action="push",
            version=version.number,
            created=True,
            message=message,
            origin=self.history.origin,
            provenance=translate.provenance(self.source.address, version, run),
            tags=dict(translate.tags(self.model, version, message, note)),
            metrics=dict(translate.metrics(run, note)),
        )

    def _merge(self, earlier: list[SourceVersion]) -> None:
        labels = []
        for version, run in read_ahead(self.source.run, earlier):
            number = self.history.number_of(version)
            if number and number not in self.history.deleted:
                note, push = self._note(version.number), self.history.pushes[number]
                with self._reporting(version.number, "was not updated"):
                    message = push.message if push.origin == self.history.origin else ""
                    tags = translate.tags(self.model, version, message, note)
                    labels.append((number, tags, translate.metrics(run.result(), note)))
            self.advance()
        if not self.report.dry_run:  # the team may have made changes during the downloads
            self.history = History(all_entries(self.backend, self.name)[::-1], self.history.origin)
        note = self._note()
        merge = Merge(self.history, self.actor, note)
        numbers = {version.number: here for version in self.versions if (here := self.history.number_of(version))}
        entries = [entry for label in labels for entry in merge.labels(*label)]
        entries += merge.about(translate.about(self.model, note))
        entries += merge.aliases(translate.aliases(self.model, self.versions, note), numbers)
        for entry in entries:
            self._record(entry)
        self._recorder.flush()
        for number, push in self.history.pushes.items():
            if push.origin == self.history.origin and number not in numbers and number not in self.history.deleted:
                self._note(number)("kept", "deleted in MLflow, and kept here")

    def _record(self, entry: Entry) -> None:
        if self.report.dry_run:
            self._on_result(entry, None)
        else:
            self._recorder.add(entry)

    def _on_result(self, entry: Entry, error: RegistryError | None) -> None:
        if error and error.code == "yanked" and entry.created:  # the team's choice must not fail every later import
            self._note(entry.version)(error.code, error.message.removesuffix("."))
        elif error:
            self._fail(entry.version, error, "was not imported" if entry.created else "was not updated")
        elif entry.created and entry.version:
            self.history.add(entry)
            self._result.versions.append(entry.version)
            self._result.bytes += sum(file.size for file in entry.files)
        else:
            self._result.changes.append(entry)

    @contextmanager
    def _reporting(self, number: int, outcome: str) -> Iterator[None]:
        """One bad version does not stop the rest."""
        try:
            yield
        except FATAL:
            raise
        except artifacts.LeftOut as reason:
            self._note(number)(reason.code, reason.message)
        except (RegistryError, OSError) as error:
            self._fail(number, as_registry_error(error), outcome)

    def _fail(self, number: int | None, error: RegistryError, outcome: str) -> None:
        for numbers in self._notes.values() if number else ():  # the failure says all about this version
            numbers.pop(number, None)
        subject = f"Version {number} of {self.model.name}" if number else self.model.name
        self.report.failed.append(Notice(error.code, f"{subject} {outcome}. {error.message}"))

    def _note(self, number: int | None = None) -> translate.Note:
        return lambda code, words: self._notes[code, words].setdefault(number)

    def _report_notes(self) -> None:
        """Versions with the same note share a line."""
        for (code, words), numbers in self._notes.items():
            if not numbers:
                continue
            listed = ", ".join(str(number) for number in numbers if number)
            versions = f", version{'s' if len(numbers) > 1 else ''} {listed}" if listed else ""
            notices = {"renamed": self.report.renamed, "kept": self.report.kept}.get(code, self.report.left_out)
            notices.append(Notice(code, f"{self.model.name}{versions}: {words}."))
