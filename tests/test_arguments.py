from datetime import date, timedelta

import msgspec
import pytest

from registry import BadInput, Registry
from tests.support.models import conv


def test_durations_and_times_may_be_written_as_for_the_cli(registry):
    for seed in range(2):
        registry.push(conv(seed), name="net")
    assert registry.prune("net", older_than="30d").versions == []
    assert len(registry.prune("net", older_than="0s").versions) == 1
    assert registry.gc(older_than="1d").versions == []
    assert registry.aliases_at("net", str(date.today())).aliases == {"latest": 2}
    token = registry.create_token("t", "read", expires="90d")
    assert abs(token.expires_at - token.created_at - timedelta(days=90)) < timedelta(minutes=1)


def test_a_push_and_a_hit_have_a_reference_that_is_not_in_their_json(registry):
    pushed = registry.push(conv(), name="net")
    for result in (pushed, *registry.search()):
        assert result.ref == "net:1"
        assert "ref" not in msgspec.to_builtins(result)
        for method in (registry.pull, registry.show, registry.delete, registry.check):
            with pytest.raises(BadInput, match=r"pass its \.ref"):
                method(result)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda registry: registry.prune(older_than="soon"), "such as 30min"),
        (lambda registry: registry.gc(older_than=7), "a timedelta"),
        (lambda registry: registry.aliases_at("net", "tuesday"), "such as 2026"),
        (lambda registry: registry.copy_to("folder"), "Registry.open"),
        (lambda registry: registry.diff("net", new=conv()), "onnx.save"),
        (lambda registry: registry.check(conv()), "onnx.save"),
        (lambda registry: registry.push_all([conv()]), "onnx.save"),
        (lambda registry: registry.check("net", 1.2), "a list"),
        (lambda registry: registry.show(None), "a string as `ref`"),
        (lambda _: Registry.inspect(conv()), "onnx.save"),
        (lambda _: Registry.open(8000), "`location`"),
    ],
)
def test_other_arguments_are_refused_with_what_to_pass(registry, call, advice):
    with pytest.raises(BadInput, match=advice):
        call(registry)
