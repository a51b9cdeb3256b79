import pytest

from tests.durability.support import NOW, WEIGHT, assert_whole, deltas, object_of, objects, tuned
from tests.support.models import mlp, save

BASE = mlp()


def stored(root, model):
    return sum(object_of(root, model, tensor.name).stat().st_size for tensor in model.graph.initializer[::2])


@pytest.mark.parametrize(
    ("options", "prefix"),
    [({"name": "net"}, ""), ({"name": "child", "parent": "net:1"}, ""), ({"name": "net"}, "encoder.")],
    ids=["next-version", "parent", "renamed-tensors"],
)
def test_fine_tune_is_smaller_and_stays_intact_when_its_base_version_is_freed(registry, root, options, prefix):
    registry.push(BASE, name="net")
    pushed = registry.push(model := tuned(BASE, prefix=prefix), **options)
    assert stored(root, model) < 0.6 * 2 * WEIGHT < stored(root, BASE)
    registry.delete("net:1")
    assert registry.gc(older_than=NOW).objects == 1  # only its filler
    assert_whole(registry, {(ref := f"{pushed.name}:{pushed.version}"): model})
    registry.delete(ref)
    registry.gc(older_than=NOW)
    assert objects(root) == []


def test_unrelated_weights_are_stored_as_they_would_be_alone(registry, root):
    for model in (BASE, mlp(1)):
        registry.push(model, name="net")
    assert deltas(root) == {}
    assert stored(root, mlp(1)) < 0.86 * 2 * WEIGHT


def test_each_of_a_line_of_fine_tunes_has_the_first_as_its_base_and_never_a_delta(registry, root):
    models = {"net:1": BASE}
    for number in (2, 3, 4):
        models[f"net:{number}"] = tuned(models[f"net:{number - 1}"], number)
    for model in models.values():
        registry.push(model, name="net")
    bases = deltas(root)
    assert len(bases) == 6
    assert set(bases.values()) == {object_of(root, BASE, name).name[:64] for name in ("w0", "w1")}
    assert_whole(registry, models)


def test_weight_of_several_chunks_that_moved_to_external_data_is_coded_chunk_by_chunk(registry, root, tmp_path):
    registry.push(base := mlp(width=1100, layers=1), name="net")
    registry.push(save(tuned(base), tmp_path / "in/model.onnx", external="w.bin"), name="net")
    assert len(set(deltas(root).values())) == 2
    registry.pull("net:2", tmp_path / "out")
    assert (tmp_path / "out/w.bin").read_bytes() == (tmp_path / "in/w.bin").read_bytes()


def test_damaged_base_is_not_used_for_a_delta(registry, root):
    registry.push(BASE, name="net")
    object_of(root, BASE, "w0").write_bytes(b"")
    registry.push(model := tuned(BASE), name="net")
    assert list(deltas(root)) == [object_of(root, model, "w1").name[:64]]
    assert [str(version) for version in registry.verify(full=True).damaged] == ["net:1"]
