"""Gives one graph the inputs of another, and lines up their outputs."""

from typing import NamedTuple

from msgspec.structs import replace

from registry.model.open_model import OpenModel
from registry.records.graph import Graph
from registry.records.run import RunSettings
from registry.run.execute import Execution
from registry.run.generate import CannotGenerate, InputGenerator
from registry.run.outputs import Array
from registry.run.samples import Case, shape_fits


class SharedOutput(NamedTuple):
    """One output's values for each case that both graphs ran."""

    olds: list[Array]
    news: list[Array]
    old_name: str


def pair_names(olds: list[str], news: list[str]) -> dict[str, str]:
    """The old name for each new one: the same name, or for those that are left the one in the same place."""
    pairs = {name: name for name in news if name in olds}
    old_rest, new_rest = ([name for name in names if name not in pairs] for names in (olds, news))
    return pairs | (dict(zip(new_rest, old_rest, strict=True)) if len(old_rest) == len(new_rest) else {})


def adapt_cases(execution: Execution, source: Graph, model: OpenModel, settings: RunSettings) -> list[Case]:
    """The cases that `source` ran, as far as the signature of `model` allows them. Other inputs are generated."""
    generator = InputGenerator(model, settings.dims)
    names = pair_names([value.name for value in source.inputs], [value.name for value in generator.inputs])
    adapted = []
    trials = [case for case, _ in execution.errors if case.is_trial]
    for number, case in enumerate([*(replace(case, is_trial=False) for case in execution.cases), *trials]):
        feed, sizes = {}, generator.axes.attempt(0) | _sizes_in(case, source)
        for value in generator.inputs:
            try:
                data = case.feed[names[value.name]] if value.name in names else generator.value(value, sizes, number)
            except CannotGenerate:
                return []
            if value.dtype:
                is_text = value.dtype == "string"
                if (
                    not hasattr(data, "shape")
                    or not shape_fits(data.shape, value)
                    or (data.dtype.kind == "O") != is_text
                ):
                    break
                data = data if is_text else data.astype(value.dtype, copy=False)
            feed[value.name] = data
        else:
            adapted.append(replace(case, feed=feed, expected={}))
    return adapted if any(not case.varied_axis for case in adapted) else []


def _sizes_in(case: Case, graph: Graph) -> dict[str, int]:
    return {
        dim: size
        for value in graph.inputs
        for dim, size in zip(value.shape or (), getattr(case.feed[value.name], "shape", ()), strict=False)
        if isinstance(dim, str)
    }


def shared_outputs(old: Execution, new: Execution) -> dict[str, SharedOutput]:
    """By the new output's name. The cases of the usual size come first."""
    positions = {case.key: index for index, case in enumerate(old.cases)}
    pairs = [
        (old.outputs[positions[case.key]], outputs)
        for case, outputs in zip(new.cases, new.outputs, strict=True)
        if case.key in positions
    ]
    if not pairs:
        return {}
    return {
        name: SharedOutput([before[old_name] for before, _ in pairs], [after[name] for _, after in pairs], old_name)
        for name, old_name in pair_names(list(pairs[0][0]), list(pairs[0][1])).items()
    }
