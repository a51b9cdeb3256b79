import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from registry import BadInput, Conflict, NotFound, Registry, RegistryError, TooLarge
from registry.records.yanks import YankedWarning
from tests.durability.support import NOW
from tests.support.models import mlp


def push(registry, *seeds, **options):
    return [registry.push(mlp(seed), name="net", **options) for seed in seeds][-1]


@pytest.fixture
def other(tmp_path):
    with Registry.open(tmp_path / "other") as opened:
        yield opened


def test_a_yanked_version_is_marked_and_is_not_the_latest_until_the_undo(registry):
    push(registry, 1, 2)
    result = registry.yank("net:2", " bad labels\n")
    assert (result.yanked, result.changed, result.latest) == ("bad labels", True, 1)
    assert not registry.yank("net:2", "bad labels").changed
    assert registry.show("net").version == registry.pull("net:latest").version == registry.models()[0].latest == 1
    for query in ("", "alias:latest", "-has:yanked"):
        assert [hit.ref for hit in registry.search(query)] == ["net:1"]
    for query in ("has:yanked", "has:nan|yanked"):
        assert [hit.ref for hit in registry.search(query)] == ["net:2"]
    assert registry.aliases_at("net", datetime.now(UTC)).aliases == {"latest": 1}
    assert registry.diff("net:2").new.yanked == "bad labels"
    assert [hit.yanked for hit in registry.versions("net")] == ["bad labels", None]
    assert registry.show("net:2").yanked == "bad labels"

    assert registry.unyank("net:2", message="it was the data").latest == 2
    assert not registry.unyank("net:2").changed
    assert [hit.ref for hit in registry.search()] == ["net:2"]
    assert [(entry.action, entry.message) for entry in registry.log("net", limit=2)] == [
        ("unyank", "it was the data"),
        ("yank", "bad labels"),
    ]


def test_a_yank_needs_one_whole_version_and_a_reason(registry, refused):
    push(registry, 1)
    for ref, reason, kind, code in [
        ("net", "bad", BadInput, "whole-model"),
        ("net:1#model.onnx", "bad", BadInput, "bad-input"),
        ("net:1", " \n", BadInput, "no-reason"),
        ("net:1", "x" * 10_001, TooLarge, "too-large"),
        ("net:2", "bad", NotFound, "no-such-version"),
    ]:
        with refused(kind, code):
            registry.yank(ref, reason)
    assert len(registry.log("net")) == 1


def test_it_keeps_its_aliases_and_is_pulled_with_a_warning(registry):
    push(registry, 1, 2)
    pushed = push(registry, 1, alias=["production", "staging"])
    registry.protect("net", "production")
    result = registry.yank("net:staging", "bad")
    assert (result.aliases, result.protected, result.same_files) == (["production", "staging"], ["production"], [1])
    assert [alias.yanked for alias in registry.aliases()] == ["bad", "bad"]
    assert registry.models()[0].yanked_aliases == ["production", "staging"]
    for ref in ("net:3", "net:production", f"net@sha256:{pushed.digest}"):
        with pytest.warns(YankedWarning, match="net:3 is yanked: bad") as caught:
            assert registry.pull(ref).yanked == "bad"
        assert caught[0].filename == __file__


def test_no_alias_is_moved_to_it(registry, refused):
    push(registry, 1, 2, 3, alias="production")
    registry.yank("net:2", "bad")
    for gates in ((), "breaking"):
        with refused(Conflict, "yanked", "net:2 is yanked: bad"):
            registry.set_alias("net:2", "staging", fail_on=gates)
    with refused(Conflict, "yanked", "registry alias set net:1 production"):
        registry.rollback("net", "production")
    assert registry.models()[0].aliases == {"production": 3}


def test_alias_moves_take_a_reason(registry):
    push(registry, 1, 2, 3)
    registry.set_alias("net:1", "production", message="first")
    registry.set_alias("net:2", "production", message="gated", fail_on="breaking")
    registry.rollback("net", "production", message="slow")
    assert [entry.message for entry in registry.log("net:production")] == ["slow", "gated", "first"]


def test_its_files_cannot_be_pushed_again_even_after_a_purge(registry, refused):
    push(registry, 1, 2)
    registry.yank("net:2", "bad")
    for step in (lambda: None, lambda: registry.delete("net:2"), lambda: registry.gc(older_than=NOW)):
        step()
        before = registry.log()
        for options in ({}, {"alias": "production"}, {"dry_run": True}):
            with refused(Conflict, "yanked", "registry yank net:2 --undo"):
                push(registry, 2, **options)
        assert registry.log() == before
    assert registry.unyank("net:2").changed
    assert push(registry, 2).version == 3


def test_a_model_whose_versions_are_all_yanked_is_listed_and_can_be_managed(registry, refused):
    push(registry, 1, 2, alias="production")
    registry.pull("net")
    registry.yank("net:1", "old")
    assert registry.yank("net:2", "bad").latest is None
    with refused(NotFound, "all-yanked", "net:2 is yanked: bad"):
        registry.pull("net")
    with refused(NotFound, "not-cached"):
        registry.pull("net", offline=True)
    assert not registry.search("alias:latest")
    assert registry.describe("net", owner="nlp").owner == registry.about("net").owner == "nlp"
    registry.protect("net", "canary")
    registry.remove_alias("net", "production")
    assert [(model.latest, model.versions, model.yanked) for model in registry.models()] == [(None, 2, "bad")]
    assert [(hit.ref, hit.yanked) for hit in registry.search()] == [("net:2", "bad")]
    assert len(registry.versions("net")) == len(registry.delete("net", all_versions=True).versions) == 2
    with refused(NotFound, "no-such-model", "in the trash"):
        registry.show("net")
    registry.restore("net")
    assert push(registry, 3).version == registry.show("net").version == 3


def test_prune_keeps_good_versions_in_place_of_yanked_ones(registry):
    push(registry, 1, 2, 3, alias="production")
    push(registry, 4, 5, 6, 7)
    for number in (2, 6, 7):
        registry.yank(f"net:{number}", "bad")
    plan = registry.prune(keep_last=2, dry_run=True)
    assert ([str(ref) for ref in plan.versions], [str(ref) for ref in plan.spared]) == (["net:2"], ["net:1"])
    assert [ref.version for ref in registry.prune(keep_last=0).versions] == [2, 4, 6, 7]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_an_offline_pull_heeds_a_yank_that_this_machine_knows_of(registry, refused, monkeypatch, tmp_path, elsewhere):
    push(registry, 1, 2, alias="production")
    for ref in ("net", "net:production"):
        registry.pull(ref)
    with monkeypatch.context() as patch:
        if elsewhere:
            patch.setenv("ONNX_REGISTRY_CACHE", str(tmp_path / "elsewhere"))
        registry.yank("net:2", "bad")
    if elsewhere:
        with pytest.warns(YankedWarning):
            registry.pull("net:2")
    with refused(NotFound, "not-cached", "net:2 is yanked: bad"):
        registry.pull("net", offline=True)
    with pytest.warns(YankedWarning):
        assert registry.pull("net:production", offline=True).version == 2
    registry.unyank("net:2")
    assert registry.pull("net", offline=True).yanked is None


def test_copy_carries_yanks_and_a_purged_version_comes_back_yanked(registry, other):
    push(other, 1, 2, alias="production")
    other.rollback("net", "production", message="slow")
    other.yank("net:2", "bad")
    assert other.copy_to(registry).failed == []
    assert [entry.message for entry in registry.log("net", limit=2)] == ["bad", "slow"]
    registry.delete("net:2")
    registry.gc(older_than=NOW)
    assert other.copy_to(registry, restore=True).restored == ["net:2"]
    assert (registry.show("net:2").yanked, registry.show("net").version) == ("bad", 1)
    other.unyank("net:2")
    other.copy_to(registry)
    assert registry.show("net").version == 2


@pytest.mark.parametrize(
    "change", [lambda source: source.set_alias("net:1", "production"), lambda source: push(source, 1)]
)
def test_copy_does_not_get_round_a_yank_at_the_destination(registry, other, change):
    push(other, 1, 2)
    other.copy_to(registry)
    registry.yank("net:1", "bad")
    change(other)
    assert [notice.code for notice in other.copy_to(registry).failed] == ["yanked"]
    assert [(model.latest, model.aliases) for model in registry.models()] == [(2, {})]


def test_after_any_changes_the_latest_is_the_highest_good_version_here_and_in_a_copy(registry, other):
    rng, live, yanked = random.Random(17), set(), set()
    for _ in range(50):
        action, number = rng.choice(["push", "yank", "yank", "unyank", "delete", "restore"]), rng.randint(1, 4)
        ref = f"net:{number}"
        with suppress(RegistryError):
            if action == "push":
                live.add(push(registry, number).version)
            elif action == "yank":
                yanked.add(registry.yank(ref, "bad").version)
            elif action == "unyank":
                yanked.discard(registry.unyank(ref).version)
            else:
                getattr(registry, action)(ref)
                (live.add if action == "restore" else live.discard)(number)
        latest = max(live - yanked, default=None)
        assert [model.latest for model in registry.models()] == [latest] * bool(live)
        assert [hit.version for hit in registry.search()] == ([latest or max(live)] if live else [])
        assert not latest or registry.show("net").version == latest
    assert registry.copy_to(other).failed == []
    assert other.models() == registry.models()
