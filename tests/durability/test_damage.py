import shutil
from pathlib import Path

import pytest

from registry import Damaged, Registry
from tests.durability.support import NOW, assert_whole, deltas, flip, object_of, objects, pulled, put_back, tuned
from tests.support.models import mlp, save

BASE = mlp()
MODELS = {"net:1": BASE, "net:2": tuned(BASE, only="w0"), "other:1": mlp(1), "twin:1": mlp(1)}
TARGETS = {
    "plain": ("other:1", ["other:1", "twin:1"]),
    "base": ("net:1", ["net:1", "net:2"]),
    "delta": ("net:2", ["net:2"]),
}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.fixture(autouse=True)
def filled(registry, root):
    for ref, model in MODELS.items():
        registry.push(model, name=ref.partition(":")[0])
    assert len(deltas(root)) == 1


def damaged(report):
    return [str(version) for version in report.damaged]


def good_copy(ref, tmp_path):
    return save(MODELS[ref], tmp_path / ref.replace(":", "-") / "renamed.onnx")


@pytest.mark.parametrize("damage", [flip, truncate, Path.unlink])
@pytest.mark.parametrize("target", TARGETS)
def test_damage_is_named_exactly_never_handed_out_and_repaired(registry, root, tmp_path, target, damage):
    owner, touched = TARGETS[target]
    damage(object_of(root, MODELS[owner], "w0"))
    assert damaged(registry.verify(full=False)) == ([] if damage is flip else touched)
    assert damaged(registry.verify(full=True)) == damaged(registry.verify()) == touched
    for ref, model in MODELS.items():
        if ref in touched:
            with pytest.raises(Damaged):
                pulled(registry, ref)
        else:
            assert pulled(registry, ref) == model.SerializeToString()
    report = registry.verify(repair=good_copy(owner, tmp_path))
    assert (report.ok, report.repaired, report.versions) == (True, 1, 4)
    assert registry.gc(older_than=NOW).objects == (damage is not Path.unlink)
    assert_whole(registry, MODELS)
    assert [entry.action for entry in registry.log()].count("push") == 4


def test_file_with_other_weights_repairs_nothing(registry, root, tmp_path):
    flip(object_of(root, BASE, "w0"))
    report = registry.verify(repair=good_copy("other:1", tmp_path))
    assert (report.repaired, damaged(report)) == (0, ["net:1", "net:2"])


def test_fine_tune_whose_freed_base_is_damaged_is_repaired_from_its_own_file(registry, root, tmp_path):
    registry.delete("net:1")
    flip(object_of(root, BASE, "w0"))
    assert damaged(registry.verify(full=True)) == ["net:1", "net:2"]
    registry.gc(older_than=NOW)
    assert registry.verify(repair=good_copy("net:2", tmp_path)).ok
    assert registry.gc(older_than=NOW).objects == 2
    assert_whole(registry, {"net:2": MODELS["net:2"]})


@pytest.mark.parametrize(("good_refs", "still_damaged"), [(["net:1"], ["net:2"]), (["net:1", "net:2"], [])])
def test_damage_that_hid_behind_a_damaged_base_is_found_by_the_repair(
    registry, root, tmp_path, good_refs, still_damaged
):
    for ref in ("net:1", "net:2"):
        flip(object_of(root, MODELS[ref], "w0"))
    assert damaged(registry.verify(repair=[good_copy(ref, tmp_path) for ref in good_refs])) == still_damaged
    assert damaged(registry.verify(full=True)) == still_damaged


def test_delta_that_names_the_wrong_base_is_reported_while_it_can_still_be_pulled(registry, root, tmp_path):
    flip(object_of(root, MODELS["net:2"], "w0"), at=20)  # only the database now knows its base
    assert damaged(registry.verify(full=True)) == damaged(registry.verify()) == ["net:2"]
    rescued = registry.pull("net:2", tmp_path).path
    assert registry.verify(repair=rescued).ok
    assert_whole(registry, MODELS)


def test_fine_tune_outlives_the_loss_of_its_base_and_the_database_until_the_base_is_repaired(registry, root, tmp_path):
    object_of(root, BASE, "w0").unlink()
    registry.close()
    put_back(root, None)
    with Registry.open() as after:
        assert len(after.recover().failed) == 2
        after.gc(older_than=NOW)
        assert damaged(after.verify()) == ["net:1", "net:2"]
        assert after.verify(repair=good_copy("net:1", tmp_path)).ok
        assert_whole(after, MODELS)


def test_objects_that_were_only_away_are_sound_again_when_they_are_back(registry, root, tmp_path):
    before = objects(root)
    shutil.move(root / "store/chunks", tmp_path / "away")
    assert damaged(registry.verify()) == list(MODELS)
    registry.gc(older_than=NOW)
    shutil.move(tmp_path / "away", root / "store/chunks")
    assert registry.verify().ok
    assert (registry.gc(older_than=NOW).objects, objects(root)) == (0, before)


@pytest.mark.parametrize("damage", [flip, truncate, Path.unlink])
@pytest.mark.parametrize("which", [1, -1], ids=["middle", "last"])
def test_damaged_journal_is_reported_and_touches_no_version(registry, root, damage, which):
    damage(sorted(root.glob("store/journal/*/*"))[which])
    report, code = registry.verify(), "store-behind" if (damage, which) == (Path.unlink, -1) else "journal"
    assert ([problem.code for problem in report.problems], report.damaged) == ([code], [])
