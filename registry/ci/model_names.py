"""Names the models that `registry ci` finds.

A name that differed between two jobs would make the model new, and a new model passes most gates.
"""

from collections.abc import Sequence
from pathlib import Path

from registry.ci.checkout import work_tree
from registry.ci.job import Job
from registry.ci.provenance import Source, repository_name
from registry.reader.discover import Candidate, name_clashes, name_in, with_distinct_names
from registry.reader.model_files import graph_of
from registry.records.ci import CiSettings
from registry.records.errors import BadInput
from registry.records.refs import model_name
from registry.records.text import first_few, fold, storable


def name_models(models: list[Candidate], settings: CiSettings, here: Source, job: Job | None) -> list[Candidate]:
    if settings.name:
        if len(models) > 1:
            raise BadInput(f"--name names one model, and there are {len(models):,}.")
        return [model._replace(name=model_name(settings.name)) for model in models]
    prefix = _prefix(here, job) if settings.prefix is None else settings.prefix
    roots = [work_tree(Path()) or Path.cwd(), *([Path(job.workspace)] if job and job.workspace else [])]
    explicit_paths = {graph_of(Path(path)) for path in settings.paths}
    short = with_distinct_names([model._replace(name=_short_name(model, explicit_paths, roots)) for model in models])
    named = [model._replace(name=model_name(f"{prefix}/{model.name}".lstrip("/"))) for model in short]
    for clash in name_clashes(named).values():
        raise clash
    return named


def is_named(name: str, word: str | None) -> bool:
    """True if `word` is the model's name, with or without its prefix. None and `*` stand for every model."""
    return word is None or fold(word) in ("*", fold(name), fold(name.rpartition("/")[2]))


def models_named(word: str | None, names: Sequence[str], source: str) -> list[str]:
    """Returns those of `names` that `word` stands for, and raises if there is none. `source` is the text it is from."""
    if not (matching := [name for name in names if is_named(name, word)]):
        raise BadInput(
            f"'{storable(source, 80)}' is for a model named '{storable(word or '', 80)}', and there is none. "
            f"Before the colon, write one of: {first_few(names, 12)}.",
            "no-such-model",
        )
    return matching


def _prefix(here: Source, job: Job | None) -> str:
    names = {repository_name(address) for address in (here.repository, job.repository if job else "")} - {""}
    if len(names) == 1:
        return names.pop()
    if names:
        cause = f"the job and its checkout name different ones ({' and '.join(sorted(names))})."
    else:
        cause = here.git_error or "neither git nor a CI job gave its address."
    raise BadInput(
        f"Model names start with the repository's name, which is unknown: {cause} "
        "To set it yourself, pass --prefix NAME, or set `prefix` in [tool.onnx-registry].",
        "unknown-prefix",
    )


def _short_name(model: Candidate, explicit_paths: set[Path], roots: list[Path]) -> str:
    is_explicit_file = model.path in explicit_paths and not model.bundle
    if is_explicit_file and model.name != "model":
        return model.name
    # Never the checkout's own folder, which Jenkins names after the branch.
    file = model.path / "model.onnx" if model.bundle else model.path
    if any(name_in(file, root) == "model" for root in roots):
        return "model"
    # Two files called model.onnx are told apart by their folders.
    return name_in(model.path, Path()) if is_explicit_file else model.name
