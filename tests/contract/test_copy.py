import pytest
from msgspec.structs import replace

from registry import Registry
from tests.durability.support import NOW, assert_whole, state, tuned
from tests.support.models import conv, mlp


@pytest.fixture
def laptop(tmp_path):
    with Registry.open(tmp_path / "laptop") as opened:
        yield opened


def history(registry, name):
    return [replace(entry, seq=0) for entry in registry.log(name) if entry.action != "purge"]


def test_copy_there_and_back_keeps_numbers_labels_history_and_trash(registry, laptop, bundle, tmp_path):
    models = [conv(), mlp(), tuned(mlp()), conv(1), conv(2)]
    for model in models:
        laptop.push(model, name="net", alias="production", tags={"team": "a"}, metrics={"f1": 0.5}, message="why")
    laptop.push(bundle, name="speech/whisper", bundle=True, parent="net:2")
    for _ in range(2):
        laptop.rollback("net", "production")
    laptop.protect("net", "production")
    laptop.tag("net:2", {"team": None, "stage": "old"})
    for number in (1, 5):
        laptop.delete(f"net:{number}")
    laptop.gc(older_than=NOW)
    laptop.delete("net:4")
    laptop.create_token("private", "read")

    plan = laptop.copy_to(registry, dry_run=True)
    assert registry.models() == []
    assert laptop.copy_to(registry) == plan
    assert (plan.models, plan.versions, plan.failed) == (2, 4, [])
    assert "private" not in [token.name for token in registry.tokens()]
    again = laptop.copy_to(registry)
    assert (again.entries, again.sent_bytes, again.failed) == (0, 0, [])

    with Registry.open(tmp_path / "restored") as restored:
        assert registry.copy_to(restored).failed == []
        assert restored.usage().stored_bytes == laptop.usage().stored_bytes
        for copy in (registry, restored):
            assert state(copy) == state(laptop)
            assert history(copy, "net") == history(laptop, "net")
            copy.restore("net:4")
            assert_whole(copy, {f"net:{number}": models[number - 1] for number in (2, 3, 4)})
            assert copy.rollback("net", "production").version == 2
            assert copy.push(conv(3), name="net").version == 6


def test_later_copy_sends_only_what_is_new_and_refuses_a_number_that_names_other_bytes(registry, laptop):
    for name in ("clash", "net", "unwanted"):
        laptop.push(mlp(), name=name)
    registry.push(conv(), name="clash")
    registry.delete("clash:1")
    registry.gc(older_than=NOW)
    before = registry.log("clash")
    report = laptop.copy_to(registry, ["clash", "n*"])
    assert [failure.code for failure in report.failed] == ["number-taken"]
    assert ([model.name for model in registry.models()], registry.log("clash")) == (["net"], before)

    pushed = laptop.push(changed := tuned(mlp(), only="w0"), name="net", alias="production")
    laptop.delete("net:1")
    laptop.gc(older_than=NOW)
    report = laptop.copy_to(registry, "net")
    assert (report.versions, report.entries, report.sent_bytes) == (1, 3, pushed.new_bytes)
    registry.restore("net:1")  # the source's gc does not empty this trash
    assert_whole(registry, {"net:1": mlp(), "net:production": changed})


def test_copy_names_what_the_destination_deleted_and_restore_brings_it_back_as_it_was(registry, laptop, bundle):
    models = [mlp(), tuned(mlp()), conv()]
    for model in models:
        registry.push(model, name="net", tags={"team": "a", "old": "yes"}, metrics={"f1": 0.5}, message="why")
    registry.tag("net:1", {"old": None, "team": "b"})
    registry.push(bundle, name="whisper", bundle=True, parent="net:1")
    registry.copy_to(laptop)
    before = state(registry)
    registry.delete("net:1")
    registry.delete("whisper", all_versions=True)
    registry.gc(older_than=NOW)
    registry.delete("net:3")

    report = laptop.copy_to(registry)
    assert [failure.code for failure in report.failed] == ["deleted", "deleted"]
    assert "net:1, net:3" in report.failed[0].message and "whisper:1" in report.failed[1].message
    plan = laptop.copy_to(registry, restore=True, dry_run=True)
    assert registry.usage().versions == 1
    assert laptop.copy_to(registry, restore=True) == plan
    assert (plan.restored, plan.failed) == (["net:1", "net:3", "whisper:1"], [])
    assert state(registry) == before
    assert_whole(registry, {f"net:{number}": model for number, model in enumerate(models, 1)})

    for source, destination in ((laptop, registry), (registry, laptop)):
        again = source.copy_to(destination)
        assert (again.failed, again.sent_bytes, state(destination)) == ([], 0, before)
    assert registry.push(conv(1), name="net").version == 4
