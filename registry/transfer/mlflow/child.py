"""The child process that calls MLflow's client. It answers the requests of `source.py`, and only reads."""

import os
import posixpath
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import msgspec

from registry.transfer.mlflow import read_only
from registry.transfer.mlflow.messages import CONCURRENT_REQUESTS, receive, send
from registry.transfer.mlflow.records import SourceFiles, SourceModel, SourceRun, SourceVersion


class Reader:
    client: Any

    def connect(self, kind: str, uri: str) -> None:
        import mlflow

        if kind == "database":
            uri = read_only.open_database(uri)
        elif kind == "folder":
            read_only.open_folder(uri)
        # Parts of MLflow make clients of their own, which would otherwise create a database in the current folder.
        mlflow.set_tracking_uri(uri)
        mlflow.set_registry_uri(uri)
        self.client = mlflow.MlflowClient()
        self._get_run = lru_cache(maxsize=32)(self.client.get_run)  # one version needs its run several times

    def models(self) -> list[SourceModel]:
        return [
            SourceModel(
                model.name,
                model.creation_timestamp or 0,
                model.description or "",
                _texts(model.tags),
                {alias: int(number) for alias, number in model.aliases.items()},
            )
            for model in _all_pages(partial(self.client.search_registered_models, max_results=1000))
        ]

    def versions(self) -> list[SourceVersion]:
        """Lists those of all models, since MLflow's filters cannot quote every name."""
        # The default order is by last change, which would shift the pages under a team that is at work.
        search = partial(self.client.search_model_versions, max_results=1000, order_by=["creation_timestamp ASC"])
        return [
            SourceVersion(
                version.name,
                int(version.version),
                version.creation_timestamp,
                version.user_id or "",
                version.description or "",
                _texts(version.tags),
                version.current_stage or "None",
                version.status or "READY",
                version.source or "",
                version.run_id or "",
                version.run_link or "",
                getattr(version, "model_id", None) or "",
            )
            for version in _all_pages(search)
        ]

    def run(self, fields: dict[str, Any]) -> SourceRun:
        version = msgspec.convert(fields, SourceVersion)
        result, own_metrics = SourceRun(version.run_id or _split_run_uri(version.source)[0]), {}
        with _note_if_gone(result, "logged model"):
            if model := self._logged_model(version):
                result.id, own_metrics = result.id or model.source_run_id or "", _last_values(model.metrics or ())
        with _note_if_gone(result, "run"):
            if result.id:
                run = self._get_run(result.id)
                result.experiment, result.tags = run.info.experiment_id, _texts(run.data.tags)
                result.user = result.tags.get("mlflow.user") or run.info.user_id or ""
                result.metrics = {key: float(value) for key, value in run.data.metrics.items()}
        result.metrics |= own_metrics  # a run that logs several models ends with the last one's values
        return result

    def files(self, fields: dict[str, Any]) -> SourceFiles:
        version = msgspec.convert(fields, SourceVersion)
        location = self.client.get_model_version_download_uri(version.name, str(version.number))
        run_id, path = _split_run_uri(location)
        if run_id:
            model = self._model_of_run(run_id, path)
            location = model.artifact_location if model else f"{self._get_run(run_id).info.artifact_uri}/{path}"
        if location.lower().endswith(".onnx") and not self._sizes(location):
            folder, graph = posixpath.split(location)
            listed = {file.path: file.file_size or 0 for file in _repository(folder).list_artifacts()}
            return SourceFiles(folder, {graph: listed[graph]} if graph in listed else {}, graph)
        return SourceFiles(location, self._sizes(location))

    def download(self, location: str, path: str, folder: str) -> None:
        _repository(location).download_artifacts(path, folder)

    def _sizes(self, location: str, folder: str | None = None) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for file in _repository(location).list_artifacts(folder):
            if not file.is_dir:
                sizes[file.path] = file.file_size or 0
            elif file.path not in (".", folder):  # some stores list a folder as its own entry
                sizes |= self._sizes(location, file.path)
        return sizes

    def _logged_model(self, version: SourceVersion) -> Any:
        named = version.source.removeprefix("models:/").strip("/")
        if model_id := version.model_id or (named if named.startswith("m-") and "/" not in named else ""):
            return self.client.get_logged_model(model_id)
        run_id, path = _split_run_uri(version.source)
        return self._model_of_run(run_id, path) if run_id else None

    def _model_of_run(self, run_id: str, path: str) -> Any:
        """In MLflow 3, runs:/ID/NAME names a model that the run logged, unless the run has such files itself."""
        run = self._get_run(run_id)
        outputs = run.outputs.model_outputs if run.outputs else ()
        if not outputs or _repository(run.info.artifact_uri).list_artifacts(path):
            return None
        search = partial(self.client.search_logged_models, [run.info.experiment_id], f"source_run_id = '{run_id}'")
        models = [model for model in _all_pages(search) if model.name == path]
        return max(models, key=lambda model: model.creation_timestamp, default=None)


@lru_cache(maxsize=32)
def _repository(location: str) -> Any:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location)


@contextmanager
def _note_if_gone(run: SourceRun, what: str) -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
            raise
        run.problems.append(f"the metrics of its {what}, which MLflow has deleted or does not let you read")


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def _split_run_uri(uri: str) -> tuple[str, str]:
    run_id, _, path = uri.removeprefix("runs:").strip("/").partition("/")
    return (run_id, path) if uri.startswith("runs:/") else ("", "")


def _texts(tags: dict[str, Any]) -> dict[str, str]:
    return {key: "" if value is None else str(value) for key, value in tags.items()}


def _last_values(metrics: Any) -> dict[str, float]:
    """A metric that was measured on several datasets also gets a key for each, as in accuracy.test."""
    values, by_dataset = {}, defaultdict[str, dict[str, float]](dict)
    for metric in sorted(metrics, key=lambda metric: (metric.step, metric.timestamp)):
        values[metric.key] = by_dataset[metric.key][metric.dataset_name or ""] = float(metric.value)
    for key, datasets in by_dataset.items():
        if len(datasets) > 1:
            values |= {f"{key}.{dataset}": value for dataset, value in datasets.items() if dataset}
    return values


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever MLflow prints must not mix with the answers
    reader, lock, pool = Reader(), threading.Lock(), ThreadPoolExecutor(CONCURRENT_REQUESTS)

    def answer(number: int, method: str, arguments: list[Any]) -> None:
        try:
            result = getattr(reader, method)(*arguments)
            with lock:
                send(answers, [number, None, result])
        except BaseException as error:  # MLflow passes on those of every driver and storage library
            message = (str(error) or type(error).__name__).encode(errors="backslashreplace").decode()
            with lock:
                send(answers, [number, message, None])

    while request := receive(sys.stdin.buffer):
        pool.submit(answer, *request)


if __name__ == "__main__":
    main()
