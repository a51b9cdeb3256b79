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
