from random import Random

import click
import pytest

from registry.cli.fit import fitted_table, wrapped
from registry.cli.output import bold, line, text_width
from tests.support.models import mlp, save


def test_wrapped_text_fits_and_loses_only_spaces():
    random = Random(0)
    for _ in range(500):
        texts = ["".join(random.choices("ab 漢e\u0301", (9, 9, 2, 4, 1, 1), k=random.randrange(90))) for _ in range(2)]
        width = random.randrange(8, 70)
        lines = list(wrapped([(texts[0], bold), (texts[1], line)], width, 12))
        assert max(map(text_width, lines)) <= width
        assert click.unstyle("".join(lines)).replace(" ", "") == "".join(texts).replace(" ", "")


@pytest.mark.parametrize("width", [30, 45, 60, 80])
def test_table_keeps_every_figure_and_tells_its_rows_apart(width):
    rows = [[f"{'a' * 40}{number}{'漢' * 20}", f"0.12{number}", "float32[3,3]"] for number in (7, 8)]
    lines = [click.unstyle(text) for text in fitted_table(["name", ">error", "type"], rows, width, 10)]
    text = "".join(lines).replace(" ", "")
    assert max(map(text_width, lines)) <= width
    assert all(part in text for part in ("0.127", "0.128", "a7", "a8")) and text.count("float32[3,3]") == 2


def test_long_name_is_shortened_in_the_middle():
    _, row = fitted_table(["name", ">error"], [[f"start{'.' * 90}end", "0.5"]], 60, 10)
    assert row.split()[0].startswith("start") and "…" in row and row.endswith("end    0.5") and len(row) == 60


@pytest.mark.parametrize("columns", [60, 80])
def test_summary_fits_but_detail_and_pipes_keep_whole_lines(cli, tmp_path, columns):
    paths = [save(mlp(seed, width=9, doc_string=f"{seed}漢 " * 50), tmp_path / f"{seed}.onnx") for seed in (1, 2)]
    narrow = {"COLUMNS": str(columns)}
    for command in (("diff", *paths), ("check", paths[0])):
        assert max(map(text_width, cli(*command, env=narrow).stdout.splitlines())) <= columns
    assert "2漢 " * 50 in cli("diff", *paths, "--detail", env=narrow).stdout
    assert f"{paths[0]} → {paths[1]}  Changed" in cli("diff", *paths, env={"COLUMNS": None}).stdout


def test_names_lose_what_they_share_and_keep_what_tells_them_apart():
    places = ["2.layers.1.layer.layer.1", "2.layers.0.shortcut", "0.layers.0.layer.layer.1", "1.layers.0.shortcut"]
    rows = [[f"m.resnet.encoder.stages.{place}.convolution (Conv)", "0.5"] for place in places]
    _, *lines = fitted_table(["name", ">error"], rows, 68, 10)
    assert len(lines) == len(rows) and all(place in text for place, text in zip(places, lines, strict=True))


def test_size_stays_with_its_unit():
    assert list(wrapped([("Size 26.1 MB → 826 B.", line)], 10)) == ["Size", "26.1 MB →", "826 B."]


def test_name_that_shares_nothing_keeps_its_number_and_its_end():
    rows = [["m.distilbert.transformer.layer.5.attention.v_lin.bias", "0.5"], ["m.classifier.bias", "0.4"]]
    assert "layer.5.attention.v_lin.bias" in list(fitted_table(["name", ">error"], rows, 58, 10))[1]


def test_name_is_written_whole_rather_than_lose_a_number():
    name = "encoder.stages.2.layers.1.layer.layer.3.convolution.4.weight"
    assert name in "".join(fitted_table(["name", ">error"], [[name, "0.5"]], 42, 10)).replace(" ", "")
