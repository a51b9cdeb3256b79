"""An alias such as v1 reads as a version's number, so it may name only that version."""

import pytest

from registry import BadInput, NotFound, Registry
from registry.records import refs
from tests.support.models import conv


@pytest.fixture(autouse=True)
def two_versions(registry):
    for seed in (1, 2):
        registry.push(conv(seed), name="net")


def test_it_is_set_only_on_its_own_number(registry, refused):
    for alias in ("v1", "V1", "v01", "v3", "v0"):
        for gates in ([], ["breaking"]):
            with refused(BadInput, "bad-alias", "would name net:2"):
                registry.set_alias("net:2", alias, fail_on=gates)
    assert registry.aliases("net") == []
    for alias in ("v2", "v02", "v1.0", "v1-int8", "rev1", "v"):
        assert registry.set_alias("net:2", alias).version == 2


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_push_is_refused_whole(registry, refused, dry_run):
    before = registry.log()
    for seed, alias, number in [(3, "v1", 3), (3, "v2", 3), (2, "v3", 2), (3, ["staging", "v3", "v2"], 3)]:
        with refused(BadInput, "bad-alias", f"would name net:{number}"):
            registry.push(conv(seed), name="net", alias=alias, dry_run=dry_run)
    assert registry.log() == before
    for seed in (2, 3):
        assert registry.push(conv(seed), name="net", alias=f"v{seed}", dry_run=dry_run).version == seed


def test_a_stored_one_works_and_can_be_removed_but_not_misplaced_again(registry, refused, monkeypatch, tmp_path):
    registry.push(conv(3), name="net")
    with monkeypatch.context() as as_released:
        as_released.setattr(refs, "number_in_alias", lambda alias: None)
        for number in (3, 2):
            registry.set_alias(f"net:{number}", "v1")
    assert registry.show("net:v1").version == 2
    with refused(BadInput, "bad-alias", "would name net:3"):
        registry.rollback("net", "v1")
    with Registry.open(str(tmp_path / "backup")) as backup:
        registry.copy_to(backup)
        assert backup.show("net:v1").version == 2
    assert registry.remove_alias("net", "v1").previous == 2


def test_a_missing_one_suggests_the_number_if_there_is_such_a_version(registry, refused):
    with refused(NotFound, "no-such-alias", r"net has no alias v2\. Did you mean net:2\?"):
        registry.show("net:V2")
    for alias in ("v3", "v0", "v" + "9" * 100):
        with refused(NotFound, "no-such-alias", r"\. It has none yet\.$"):
            registry.show(f"net:{alias}")
