"""`run --record` and `ci`: keeps the result of a run with the version."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from registry.protocol.requests import Backend, RecordRun, WhoAmI
from registry.reader.manifest import resolve
from registry.reader.open_version import exact_ref
from registry.records.errors import BadInput
from registry.records.recorded_run import RecordedRun, storable_run
from registry.records.refs import is_path, parse_ref
from registry.records.run import Run, RunSettings
from registry.run.subjects import Subject, run_alone
from registry.transfer.pull.cache import Cache


def run_and_record(backend: Backend, subject: Subject, settings: RunSettings, dims: Iterable[str] = ()) -> Run:
    """Whatever the verdict, the run is recorded. What would refuse the record is checked before the model runs."""
    if not isinstance(subject, str) or is_path(subject):
        raise BadInput(
            f"{os.fspath(subject)} is a path, and a run is recorded with a version. Push it, and run that version.",
            "not-a-version",
        )
    manifest = resolve(backend, ref := parse_ref(subject))
    backend.call(WhoAmI()).require_write(manifest.name)
    run = run_alone(backend, exact_ref(manifest, ref), settings, dims)
    return record_run(backend, f"{manifest.name}:{manifest.version}", manifest.digest, run, settings.inputs)


def record_run(backend: Backend, ref: str, digest: str, run: Run, inputs: str | None = None) -> RecordedRun:
    """`digest` is that of the files that were run. `inputs` is the path of the samples, to keep it out of messages."""
    folders = _folder_pattern(run.subject, digest, inputs)
    shown = msgspec.convert(_without_folders(msgspec.to_builtins(run), folders), Run)
    # Checked here too, since JSON would turn a NaN into null on its way to a server.
    return backend.call(RecordRun(ref, digest, storable_run(shown, ref)))


def _without_folders(value: Any, folders: re.Pattern[str]) -> Any:
    if isinstance(value, list):
        return [_without_folders(item, folders) for item in value]
    if isinstance(value, dict):
        return {
            key: folders.sub("", item)
            if key == "message" and isinstance(item, str)
            else _without_folders(item, folders)
            for key, item in value.items()
        }
    return value


def _folder_pattern(subject: str, digest: str, inputs: str | None) -> re.Pattern[str]:
    """Matches the local folders that a message may name. Not every path will do: nodes have names like /fc/Gemm."""
    folders = [*Cache.default().folders(digest), Path(), Path(os.path.expanduser("~"))]
    folders += [Path(sys.prefix), Path(tempfile.gettempdir())]
    if os.path.exists(subject):
        folders.append(Path(subject) if os.path.isdir(subject) else Path(subject).parent)
    if inputs:
        folders.append(Path(inputs).parent)
    forms = {form for folder in folders for form in (folder, Path(os.path.abspath(folder)), folder.resolve())}
    texts = {text for form in forms if form.name for text in (str(form), form.as_posix())}
    longest_first = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
    return re.compile(rf"(?<![\w./\\-])(?:{longest_first})[/\\]")
