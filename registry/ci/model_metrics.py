"""Gives each model of `registry ci` its own metrics, from the options and from a JSON file beside it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from registry.ci.model_names import models_named
from registry.ci.requirements import split_model
from registry.reader.discover import Candidate, is_model_file
from registry.reader.model_files import format_label, other_graphs
from registry.records.errors import BadInput, RegistryError
from registry.records.graph import Notice
from registry.records.refs import check_labels
from registry.records.text import first_few, storable

METRICS_FILE = "metrics.json"


def metrics_by_model(metrics: Mapping[str, float], names: Sequence[str]) -> dict[str, dict[str, float]]:
    """The keys of `metrics` are `MODEL:KEY`, or just `KEY` if there is one model."""
    by_model: dict[str, dict[str, float]] = {name: {} for name in names}
    for text in sorted(metrics, key=lambda text: not text.startswith("*:")):  # a model's own value overrides `*`
        model, key = split_model(text)
        if model is None and len(names) > 1:
            raise BadInput(
                f"There are {len(names):,} models, and the metric {key} does not say whose it is. "
                f"Write {names[0]}:{key}=NUMBER, or '*:{key}=NUMBER' if it holds for them all.",
                "bad-metric",
            )
        check_labels({}, {key: metrics[text]})
        for name in models_named(model, names, text):
            by_model[name][key] = metrics[text]
    return by_model


def metrics_file(model: Candidate) -> Path | None:
    """Returns `NAME.metrics.json` beside `NAME.onnx`, or else the `metrics.json` of a folder with no other model.

    A copy in another format may score differently, so it never takes the metrics of the ONNX model beside it.
    """
    if model.bundle:
        return shared if (shared := model.path / METRICS_FILE).is_file() else None
    files = [file for file in model.path.parent.iterdir() if file != model.path]
    others = [*filter(is_model_file, files), *(other_graphs(files) if format_label(model.path) else ())]
    has_namesake = format_label(model.path) and any(file.stem == model.path.stem for file in others)
    if not has_namesake and (own := model.path.with_suffix(f".{METRICS_FILE}")).is_file():
        return own
    return shared if not others and (shared := model.path.parent / METRICS_FILE).is_file() else None


def read_metrics(path: Path, warnings: list[Notice]) -> dict[str, float]:
    """The file may have been written for another tool, so what is no metric gets a warning and is not an error."""
    try:
        if not path.resolve().is_relative_to(path.parent.resolve()):
            raise ValueError("it is a link that leads out of the model's folder")
        if not isinstance(content := json.loads(path.read_bytes(), parse_int=float), dict):
            raise ValueError("it is not a JSON object")
        values = dict(_flatten(content, ""))
    except (ValueError, RecursionError) as error:
        warnings.append(Notice("bad-metrics-file", f"No metrics were read from {path}: {error}."))
        return {}
    metrics = {key: value for key, value in values.items() if _is_metric(key, value)}
    if skipped := [storable(key, 40) for key in values if key not in metrics]:
        message = f"In {path}, these are not finite numbers with a valid key, and were left out: {first_few(skipped)}."
        warnings.append(Notice("bad-metrics-file", message))
    return metrics


def _flatten(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _is_metric(key: str, value: Any) -> bool:
    if not isinstance(value, float):
        return False
    try:
        check_labels({}, {key: value})
    except RegistryError:
        return False
    return True
