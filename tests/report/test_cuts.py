import pytest

from registry.records.field_change import FieldChange
from registry.records.node_changes import NodeRef, Rewrite
from registry.report.diff import diff_report
from registry.report.html import to_html
from registry.report.markdown import to_markdown
from registry.report.values import Shortener
from tests.support.models import mlp, save

LONG = list(range(100, 130))


@pytest.mark.parametrize(
    ("new", "start", "end"),
    [
        ([*LONG[:25], 7, *LONG[26:]], "k[25]: 125 → 7", "(1 of 30 entries differs)"),
        ([*LONG[:28], 7, 8], "k[28:]: [128, 129] → [7, 8]", "(2 of 30 entries differ)"),
        ([*LONG, 7], "k[30:]: [] → [7]", "(30 → 31 entries)"),
    ],
)
def test_long_list_is_shown_where_it_differs_or_whole(new, start, end):
    assert Shortener(detail=False).change(FieldChange("k", LONG, new)) == f"{start} {end}"
    assert f"{LONG} → {new}" in Shortener(detail=True).change(FieldChange("k", LONG, new))


def test_page_lists_every_kind_of_change_and_counts_what_it_leaves_out(registry, tmp_path):
    diff = registry.diff(*(save(mlp(width=4, activation=op), tmp_path / f"{op}.onnx") for op in ("Relu", "Tanh")))
    nodes = diff.graphs[0].nodes
    nodes.removed = [NodeRef(name=f"gone{at}", op_type="Abs", scope="", shape_arithmetic=False) for at in range(5002)]
    nodes.added = [NodeRef(name=f"come{at}", op_type="Neg", scope="", shape_arithmetic=False) for at in range(400)]
    page = to_html(diff)
    assert "come399" in page and "gone5001" not in page
    assert "and 2 more removed; registry diff --detail lists them" in page
    assert "gone5001" in to_html(diff, detail=True)


def test_shortened_value_leads_to_the_whole(registry, tmp_path):
    diff = registry.diff(*(save(mlp(width=4, doc_string=text * 99), tmp_path / f"{text}.onnx") for text in "ab"))
    assert "shortened; --detail lists them" in to_markdown(diff_report(diff))
    whole = to_markdown(diff_report(diff, detail=True))
    assert "b" * 99 in whole and "are shortened" not in whole


@pytest.mark.parametrize("text", ["To be continued…", "cats, dogs and 998 more"])
def test_text_that_looks_shortened_is_not_called_so(registry, tmp_path, text):
    paths = [save(mlp(width=4, doc_string=doc), tmp_path / f"{at}.onnx") for at, doc in enumerate(("old", text))]
    report = to_markdown(diff_report(registry.diff(*paths)))
    assert text in report and "are shortened" not in report


def test_files_of_a_bundle_have_their_own_heading(registry, tmp_path):
    bundle = tmp_path / "whisper"
    for seed, name in enumerate(("decoder", "encoder")):
        save(mlp(seed, width=4), bundle / f"onnx/{name}.onnx")
    registry.push(bundle, bundle=True)
    (bundle / "tokenizer.json").write_text('{"a": 1}')
    registry.push(bundle, bundle=True)
    page = to_html(registry.diff("whisper:2"))
    assert page.index("onnx/encoder.onnx</h2>") < page.index("Other files</h2>") < page.index("tokenizer.json")


def test_count_of_a_rewrites_nodes_is_no_shortened_value(registry, tmp_path):
    diff = registry.diff(*(save(mlp(width=4, activation=op), tmp_path / f"{op}.onnx") for op in ("Relu", "Tanh")))
    diff.graphs[0].nodes.rewrites = [Rewrite({"Relu": 1}, {"Tanh": 1, "Cast": 2}, "Tanh", 1)]
    text = to_markdown(diff_report(diff))
    assert "Tanh and 2 other nodes" in text and "shortened" not in text
