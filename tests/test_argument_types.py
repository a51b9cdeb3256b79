"""Walks every argument of every public method, so that a new one is covered too."""

import inspect
from pathlib import Path

import numpy as np
import pytest

from registry import BadInput, Registry
from registry.records.ci import CiSettings
from tests.support.models import conv, save

METHODS = [name for name, _ in inspect.getmembers(Registry, callable) if not name.startswith("_")]
WRONG = [object(), b"bytes", [object()], {object(): 1}, 1j]


def arguments(method):
    for name, parameter in inspect.signature(getattr(Registry, method)).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            yield from CiSettings.__struct_fields__
        elif name != "self":
            yield name


@pytest.mark.parametrize("method", METHODS)
def test_every_argument_refuses_a_wrong_type_by_name(registry, method):
    call, samples = getattr(registry, method), {"destination": registry}
    parameters = inspect.signature(call).parameters.values()
    required = {
        parameter.name: samples.get(parameter.name, "net")
        for parameter in parameters
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    }
    for name in arguments(method):
        for value in WRONG:
            with pytest.raises(BadInput, match=f"`{name}`"):
                call(**required | {name: value})


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda registry: registry.search(limit="5"), "type str. Pass a whole number as `limit`"),
        (lambda registry: registry.search(limit=2.5), "a whole number"),
        (lambda registry: registry.search(limit=True), "a whole number"),
        (lambda registry: registry.push(conv(), name="net", tags=["x"]), "a dict as `tags`"),
        (lambda registry: registry.push(conv(), name="net", alias=[1]), "a string as each item of `alias`"),
        (lambda registry: registry.push(conv(), name="net", metrics={"f1": 10**400}), "must be a number"),
        (lambda registry: registry.delete("net", all_versions="no"), "True or False"),
        (lambda registry: registry.protect("net", "production", None), "True or False as `protected`"),
        (lambda registry: registry.ci("exports", max_growth="5"), "a number as `max_growth`"),
        (lambda registry: registry.ci("exports", growth=5), "no setting `growth`"),
    ],
)
def test_the_error_says_what_to_pass(registry, call, advice):
    with pytest.raises(BadInput, match=advice):
        call(registry)


def test_numpy_scalars_and_any_iterable_work_through_a_server(server, tmp_path):
    with server.open() as registry:
        pushed = registry.push(
            save(conv(), tmp_path / "net.onnx"),
            name=np.str_("net"),
            alias=(alias for alias in np.array(["a", "b"])),
            tags={"epoch": np.int64(3), "data": Path("wiki")},
            metrics={np.str_("f1"): np.float32(0.5), "loss": np.array(2)},
            dry_run=np.False_,
        )
        version = registry.show(pushed.ref, tensors=1)
        assert (version.aliases, version.metrics) == (["a", "b"], {"f1": 0.5, "loss": 2})
        assert version.tags == {"epoch": "3", "data": "wiki"}
        assert len(registry.search(limit=np.int64(1), all_versions=np.True_)) == 1
        assert registry.set_alias("net:1", "a", expect=np.uint8(1)).version == 1
        review = registry.ci(tmp_path, prefix="x", record=False, max_growth=np.float32(5), fail_on={"nan"})
        assert review.passed
