"""Limits on the parts of a version's graphs, and on what inlining its functions adds."""

from pathlib import Path
from unittest.mock import patch

import onnx
import pytest
from onnx import AttributeProto, ModelProto, helper, inliner

from registry import BadModel, Registry, TooLarge
from registry.model import formats, wire
from registry.model.open_model import open_model
from registry.model.part_limits import Budget
from registry.model.wire import sized_field
from registry.reader.disk import DiskFile, MemoryFile
from registry.records import limits
from tests.compat.cases import FLOATS, function, parsed
from tests.support.models import mlp

RICH = parsed(
    "(bool c, float[2] x) => (float[2] y) <float[2] w = {1, 2}, float[2] a> { a = local.F<k=2.0>(x) "
    "y = If(c) <then_branch = t () => (r) { r = Add(a, w) }, else_branch = e () => (r) { r = local.F<k=3.0>(a) }> }"
    + function("F <k> (a) => (b) { s = Constant<value = float {1}>() t = Elu<alpha: float = @k>(a) b = Mul(t, s) }")
)
COUNTS = {"NODES": 7, "TENSORS": 2, "ATTRIBUTES": 6, "CONNECTIONS": 17, "VALUE_INFOS": 6, "BODIES": 4, "EXPANSION": 3}


def used_by(content):
    budget = Budget()
    open_model("model.onnx", MemoryFile(content), lambda _: None, budget)
    return budget.used


def doubling(levels, leaf="b = Relu(a)", call="k=1"):
    """Each function calls the next one twice, and passes its attribute down."""
    functions = [
        f"F{level} <k> (a) => (b) {{ t = local.F{level + 1}<k: int = @k>(a) b = local.F{level + 1}<k: int = @k>(t) }}"
        for level in range(levels)
    ]
    functions.append(f"F{levels} <k> (a) => (b) {{ {leaf} }}")
    return parsed(FLOATS + f"{{ y = local.F0<{call}>(x) }}" + "".join(map(function, functions)))


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize("file", ["model.onnx", "model.json"])
def test_model_at_a_limit_is_taken_and_one_past_it_is_refused(registry, tmp_path, monkeypatch, name, file):
    limit, unique = getattr(limits, name), f"{name}-{file}"
    onnx.save(RICH, tmp_path / file)
    monkeypatch.setattr(limit, "most", COUNTS[name] - 1)
    with pytest.raises(TooLarge, match=f"{file}: .* at most {limit.most} {limit.what}"):
        registry.push(tmp_path / file, name=unique)
    monkeypatch.setattr(limit, "most", COUNTS[name])
    assert registry.push(tmp_path / file, name=unique).version == 1


def test_counts_do_not_depend_on_how_the_walk_divides_the_file():
    content = RICH.SerializeToString()
    whole = used_by(content)
    with patch.multiple(wire, PAYLOAD_MIN=16, _COUNTED_AT_ONCE=20):
        assert used_by(content) == whole


@pytest.mark.parametrize(
    ("limit", "fields", "count"),
    [
        (limits.NODES, [7, 1], 3_000_000),
        (limits.NODES, [25, 7], 3_000_000),
        (limits.NODES, [7, 1, 5, 6, 1], 3_000_000),
        (limits.TENSORS, [7, 5], 3_000_000),
        (limits.BODIES, [7, 1, 5, 11], 3_000_000),
        (limits.ATTRIBUTES, [7, 1, 5], 5_000_000),
        (limits.VALUE_INFOS, [7, 13], 3_000_000),
        (limits.CONNECTIONS, [7, 1, 1], 6_000_000),
        (limits.OTHER_PARTS, [7, 13, 2, 1, 2, 1], 11_000_000),
    ],
)
def test_millions_of_parts_are_refused_before_protobuf_builds_them(limit, fields, count):
    content = sized_field(fields[-1], b"") * count
    for number in reversed(fields[:-1]):
        content = sized_field(number, content)
    with patch.object(formats, "ModelProto", None), pytest.raises(TooLarge, match=f"{limit.most:,} {limit.what}"):
        used_by(mlp().SerializeToString() + content)


def test_entries_of_a_list_attribute_are_not_parts():
    model = mlp()
    before = used_by(model.SerializeToString())
    model.graph.node[0].attribute.append(helper.make_attribute("nodes_modes", ["LEAF"] * 100_000))
    assert used_by(model.SerializeToString()) - before == {limits.ATTRIBUTES: 1}


def test_graphs_of_a_bundle_count_together(registry, tmp_path, monkeypatch):
    (folder := tmp_path / "pair").mkdir()
    for name in "ab":
        onnx.save(RICH, folder / f"{name}.onnx")
    monkeypatch.setattr(limits.NODES, "most", 13)
    with pytest.raises(TooLarge, match=r"b\.onnx: .* 13 nodes"):
        registry.push(folder, bundle=True)
    assert len(registry.push_all(folder).pushed) == 2


def test_expansion_is_what_onnx_inlines_with_the_calls_themselves():
    model, calls, written = doubling(6), 2**7 - 1, 1 + 6 * 2 + 1
    inlined = len(inliner.inline_local_functions(model).graph.node)
    assert used_by(model.SerializeToString())[limits.EXPANSION] == inlined + calls - written


def passing_a_large_attribute():
    model = doubling(12)
    model.graph.node[0].attribute[0].CopyFrom(AttributeProto(name="k", type=AttributeProto.STRING, s=bytes(1 << 20)))
    return model


def passing_graphs_that_double():
    def branches(index):
        return f"b = If(a) <then_branch: graph = @g{index}, else_branch: graph = @g{index}>"

    graphs = ", ".join(f"g{index} = t () => (b) {{ {branches(index + 1)} }}" for index in range(30))
    return parsed(FLOATS + f"{{ y = local.F<{graphs}>(x) }}" + function(f"F <g0> (a) => (b) {{ {branches(0)} }}"))


@pytest.mark.parametrize(
    "build",
    [
        lambda: doubling(30),
        lambda: doubling(10, f"b = If(a) <then_branch = t () => (b) {{ {'b = Relu(a) ' * 300} }}>"),
        lambda: parsed(FLOATS + "{ y = local.F(x) }" + function("F (a) => (b) { c = local.F(a) b = local.F(c) }")),
        passing_a_large_attribute,
        passing_graphs_that_double,
    ],
    ids=["calls", "subgraphs", "recursion", "large-attribute", "graph-attributes"],
)
def test_functions_that_expand_too_far_are_refused(build):
    with pytest.raises(TooLarge, match="250,000 nodes added by inlining"):
        used_by(build().SerializeToString())


def test_stored_version_past_a_limit_is_still_pulled_reindexed_and_copied(registry, tmp_path, monkeypatch):
    registry.push(RICH, name="old")
    for name in COUNTS:
        monkeypatch.setattr(getattr(limits, name), "most", 1)
    assert registry.reindex("old").failed == []
    with Registry.open(tmp_path / "backup") as backup:
        assert registry.copy_to(backup, ["old"]).failed == []
        assert backup.show("old").graphs == registry.show("old").graphs
        assert ModelProto.FromString(Path(backup.pull("old").path).read_bytes()) == RICH


def test_refusal_does_not_wait_for_the_rest_of_a_huge_file_to_be_hashed(tmp_path, monkeypatch):
    with open(path := tmp_path / "huge.onnx", "wb") as file:
        file.write(b"\x08\x08\x3a" + wire.varint(1 << 40))
        file.truncate(1 << 39)
    read, offsets = DiskFile.read, []

    def recording_read(self, offset, length):
        offsets.append(offset)
        assert offset < 1 << 33
        return read(self, offset, length)

    monkeypatch.setattr(DiskFile, "read", recording_read)
    with pytest.raises(BadModel, match="truncated"):
        Registry.inspect(path)
    assert max(offsets) < 1 << 33
