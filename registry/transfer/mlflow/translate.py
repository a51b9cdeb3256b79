"""Turns MLflow's names, labels and aliases into ones that a registry can hold, and says what that changed."""

import hashlib
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from typing import TypeVar

from registry.records import limits
from registry.records.about import AboutField
from registry.records.errors import BadInput, RegistryError
from registry.records.push import Provenance
from registry.records.refs import alias_name, check_alias_target, check_labels, model_name, slug
from registry.records.text import fold, storable
from registry.transfer.mlflow.address import Address, without_credentials
from registry.transfer.mlflow.records import SourceModel, SourceRun, SourceVersion

ORIGIN_PREFIX = "mlflow:"
Note = Callable[[str, str], None]
"""Receives a code, and the words for what was changed or left out."""
_Value = TypeVar("_Value")


def origin_of(model: SourceModel) -> str:
    """Marks the log entries that came from this model. It is the same by whichever URI the registry is reached."""
    return ORIGIN_PREFIX + hashlib.sha256(f"{model.created_ms}:{model.name}".encode()).hexdigest()[:32]


def model_names(models: Iterable[SourceModel], earlier: Mapping[str, str]) -> dict[str, str]:
    """Gives each model a name of its own. `earlier` has the names that imports have given, by origin."""
    names, taken = {}, {fold(name) for name in earlier.values()}
    for model in sorted(models, key=lambda model: (_holdable(model.name) != model.name, model.created_ms, model.name)):
        wanted = _holdable(model.name)
        numbered = (f"{wanted[: limits.NAME_CHARS - 8]}-{number}" if number > 1 else wanted for number in count(1))
        names[model.name] = earlier.get(origin_of(model)) or next(name for name in numbered if fold(name) not in taken)
        taken.add(fold(names[model.name]))
    return names


def _holdable(name: str) -> str:
    for candidate in (name, slug(name)[: limits.NAME_CHARS]):
        with suppress(BadInput):
            return model_name(candidate)
    return "model"


def about(model: SourceModel, note: Note) -> dict[AboutField, str]:
    owner = " ".join(next((value for key, value in model.tags.items() if fold(key) == "owner"), "").split())
    return {
        "description": text(model.description, limits.MESSAGE_CHARS, "the description", note),
        "owner": text("".join(filter(str.isprintable, owner)), limits.OWNER_CHARS, "the owner", note),
    }


def text(value: str, limit: int, what: str, note: Note) -> str:
    value = storable(value.replace("\r\n", "\n").strip(), sys.maxsize)
    if len(value) > limit:
        note("cut", f"{what} was cut to {limit:,} characters")
    return storable(value, limit)


def aliases(model: SourceModel, versions: Iterable[SourceVersion], note: Note) -> dict[str, int]:
    """A stage becomes an alias of its highest version, which is the one that models:/NAME/STAGE loads."""
    result: dict[str, int] = {}
    for alias, number in sorted(model.aliases.items(), key=lambda item: (item[0] != fold(item[0]), item[0])):
        try:
            name = alias_name(alias)
            check_alias_target(name, model.name, number)
        except BadInput:
            name = f"mlflow-{slug(alias)}"[: limits.NAME_CHARS]
            note("renamed", f"the alias {alias} is {name} here")
        if result.setdefault(name, number) != number:
            note("alias-clash", f"the alias {alias} of version {number}, since {name} names version {result[name]}")
    stages = {fold(version.stage): version.number for version in sorted(versions, key=lambda version: version.number)}
    for stage in ("staging", "production"):
        if stage in stages and result.setdefault(stage, stages[stage]) != stages[stage]:
            note("alias-clash", f"the stage {stage} of version {stages[stage]}, since that alias names {result[stage]}")
    return result


def tags(model: SourceModel, version: SourceVersion, message: str, note: Note) -> dict[str, str]:
    """`message` is the description that the version was imported with. A message never changes, so a tag has edits."""
    own = {fold(key) for key in version.tags} | {"owner"}
    result = {key: value for key, value in model.tags.items() if fold(key) not in own} | version.tags
    if version.stage != "None":
        result["mlflow.stage"] = version.stage
    if (description := text(version.description, limits.MESSAGE_CHARS, "the description", note)) != message:
        result["mlflow.description"] = description
    return _labels("tag", result, lambda key, value: check_labels({key: value}, {}), note)


def metrics(run: SourceRun, note: Note) -> dict[str, float]:
    # MLflow's databases hold an infinity as the largest float.
    values = {key: value * 2 if abs(value) == sys.float_info.max else value for key, value in run.metrics.items()}
    return _labels("metric", values, lambda key, value: check_labels({}, {key: value}), note)


def _labels(
    kind: str, values: Mapping[str, _Value], check: Callable[[str, _Value], None], note: Note
) -> dict[str, _Value]:
    result: dict[str, tuple[str, _Value]] = {}
    for key in sorted(values, key=lambda key: (_key(key) != key, key != fold(key), key)):
        try:
            check(_key(key), values[key])
        except RegistryError as error:
            reason = error.message.partition(" Attach ")[0].removesuffix(".")
            note(error.code, reason[0].lower() + reason[1:])
            continue
        if clash := result.get(fold(_key(key))):
            note("key-clash", f"the {kind} {key}, since its key is the same as {clash[0]} here")
            continue
        if _key(key) != key:
            note("renamed", f"the {kind} {key} is {_key(key)} here")
        result[fold(_key(key))] = _key(key), values[key]
    return dict(result.values())


def _key(key: str) -> str:
    return "".join(char if char.isprintable() else "_" for char in re.sub("[=<>]", "_", key))


def provenance(address: Address, version: SourceVersion, run: SourceRun) -> Provenance:
    link = f"runs:/{run.id}" if run.id else ""
    if run.experiment and address.kind == "server":
        link = f"{address.shown}/#/experiments/{run.experiment}/runs/{run.id}"
    fields = {
        "mlflow": f"models:/{version.name}/{version.number}",
        "run": without_credentials(version.run_link) or link,
        "commit": run.tags.get("mlflow.source.git.commit", ""),
        "branch": run.tags.get("mlflow.source.git.branch", ""),
        "repository": without_credentials(run.tags.get("mlflow.source.git.repoURL", "")),
    }
    return {key: value for key, value in fields.items() if value}
