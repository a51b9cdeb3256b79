"""An import from MLflow. Its only state is the log, so it can be interrupted and repeated."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import count

from registry.protocol.pagination import all_entries
from registry.protocol.requests import Backend, WhoAmI
from registry.records.errors import BadInput, NotFound
from registry.records.graph import Notice
from registry.records.log import Entry
from registry.records.maintenance import Imported
from registry.records.push import Progress
from registry.records.refs import model_name
from registry.records.text import fold, suggestion
from registry.transfer.mlflow.history import History
from registry.transfer.mlflow.model_import import ModelImport
from registry.transfer.mlflow.records import SourceModel, SourceVersion
from registry.transfer.mlflow.source import Source
from registry.transfer.mlflow.translate import ORIGIN_PREFIX, model_names, origin_of


def import_models(
    source: Source,
    backend: Backend,
    patterns: Sequence[str],
    *,
    into: str | None,
    dry_run: bool,
    progress: Progress | None,
) -> Imported:
    caller = backend.call(WhoAmI())
    caller.require("admin")
    models, all_versions = source.listing()
    chosen = _chosen(models, patterns)
    versions = defaultdict[str, dict[int, SourceVersion]](dict)
    for version in sorted(all_versions, key=lambda version: version.number):
        versions[version.name][version.number] = version
    logs, earlier = defaultdict[str, list[Entry]](list), {}
    for entry in reversed(all_entries(backend)):
        if entry.model:
            logs[fold(entry.model)].append(entry)
            if entry.origin.startswith(ORIGIN_PREFIX):
                earlier[entry.origin] = entry.model
    names = model_names(models, earlier)
    if into is not None:
        if len(chosen) != 1:
            raise BadInput(f"--into names one model, and there are {len(chosen):,}. Give the NAME of one.")
        names[chosen[0].name] = model_name(into)
    report = Imported(source.address.shown, dry_run)
    done, total = count(1), sum(len(versions[model.name]) for model in chosen)

    def advance() -> None:
        if progress:
            progress(next(done), total)

    for model in chosen:
        name, origin = names[model.name], origin_of(model)
        log = logs[fold(name)]
        history = History(log, origin)
        own_versions = list(versions[model.name].values())
        if log and into is None and origin not in earlier and not any(map(history.number_of, own_versions)):
            report.failed.append(_name_taken(model, name))
        else:
            name = log[0].model or name if log else name
            ModelImport(source, backend, caller.name, model, own_versions, name, history, report, advance).run()
    return report


def _chosen(models: list[SourceModel], patterns: Sequence[str]) -> list[SourceModel]:
    names = [model.name for model in models]
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        matching = [pattern] if pattern in names else [name for name in names if fnmatchcase(fold(name), fold(pattern))]
        if not matching:
            raise NotFound(f"MLflow has no model named {pattern}.{suggestion(pattern, names)}", "no-such-model")
        chosen.update(matching)
    return sorted((model for model in models if model.name in chosen), key=lambda model: model.name)


def _name_taken(model: SourceModel, name: str) -> Notice:
    """An import into an unrelated model would change what its `latest` and its aliases serve."""
    return Notice(
        "name-taken",
        f"{model.name} was not imported, since a model named {name} was pushed here. Import it alone, with --into "
        f"{name} if they are the same model, or with --into and another name.",
    )
