"""Requirements on metrics, such as `accuracy>=0.9` and `accuracy>=baseline-0.01`."""

import operator
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from registry.records.diff import Compared
from registry.records.errors import BadInput
from registry.records.graph import Notice
from registry.records.text import metric_text, storable, suggestion

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_REQUIREMENT = re.compile(
    rf"(?P<key>[^=<>]+)(?P<operator>[<>]=?)\s*"
    rf"(?:(?P<number>[-+]?{_NUMBER})|baseline(?:\s*(?P<sign>[-+])\s*(?P<margin>{_NUMBER})(?P<percent>%)?)?)"
)


class Requirement(NamedTuple):
    text: str
    model: str | None
    """None if it is for every model."""
    key: str
    operator: str
    number: Decimal
    """The bound, or for a relative requirement the margin. It is decimal, so that 0.8 - 0.1 is 0.7."""
    is_relative: bool
    is_percent: bool


def split_model(key: str) -> tuple[str | None, str]:
    """Splits `MODEL:KEY`. A model's name has no colon, and a key may have one."""
    model, colon, rest = key.partition(":")
    return (model.strip(), rest) if colon else (None, key)


def parse_requirement(text: str) -> Requirement:
    match = _REQUIREMENT.fullmatch(text := text.strip())
    model, key = split_model(match["key"]) if match else (None, "")
    if not match or not key.strip() or not text.isprintable():
        raise BadInput(
            f"'{storable(text, 80)}' is not a requirement. Write one like 'accuracy>=0.9', 'accuracy>=baseline-0.01' "
            "or 'loss<=baseline+5%', with the quotes in a shell.",
            "bad-requirement",
        )
    number = Decimal(match["number"] or f"{match['sign'] or ''}{match['margin'] or 0}")
    return Requirement(text, model, key.strip(), match["operator"], number, not match["number"], bool(match["percent"]))


def unmet(requirements: Iterable[Requirement], metrics: Mapping[str, float], baseline: Compared | None) -> list[str]:
    """Returns a message for each requirement that the metrics do not meet."""
    return [message for requirement in requirements if (message := _fault(requirement, metrics, baseline))]


def unchecked(requirements: Iterable[Requirement]) -> list[Notice]:
    """Returns the warnings for a version that has no baseline."""
    return [
        Notice("no-baseline", f"{requirement.text} was not checked, as there is no baseline.")
        for requirement in requirements
        if requirement.is_relative
    ]


def _fault(requirement: Requirement, metrics: Mapping[str, float], baseline: Compared | None) -> str | None:
    key, bound, source = requirement.key, requirement.number, ""
    if key not in metrics:
        hint = suggestion(key, metrics).replace(" Did", " (did").replace("?", "?)")
        return f"{requirement.text} is required, and it has no metric {key}{hint}"
    if requirement.is_relative:
        if not baseline:
            return None
        if key not in baseline.metrics:
            return (
                f"{requirement.text} is required, and {baseline.label} has no metric {key} "
                f"(`registry tag set {baseline.label} --metric {key}=NUMBER` sets it)"
            )
        old = Decimal(repr(baseline.metrics[key]))
        bound = old + (abs(old) * bound / 100 if requirement.is_percent else bound)
        source = f" ({baseline.label} has {metric_text(float(old))})"
    if _OPERATORS[requirement.operator](Decimal(repr(metrics[key])), bound):
        return None
    values = metrics[key], float(bound)
    actual, required = (metric_text(value, values) for value in values)
    return f"{key} is {actual}, and must be {requirement.operator} {required}{source}"
