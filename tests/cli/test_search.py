import pytest

from registry.index.search.filters import FILTERS
from tests.support.models import conv, mlp


@pytest.fixture
def zoo(registry):
    registry.push(conv(1), name="cnn")
    registry.push(conv(2), name="cnn", alias="staging", tags={"note": "two words"})
    registry.push(mlp(width=4), name="mlp")


def first_column(result):
    return [line.split()[0] for line in result.stdout.splitlines()]


def test_search_prints_rows_to_stdout_and_its_scope_and_hints_to_stderr(cli, zoo):
    used = cli("search")
    assert first_column(used) == ["VERSION", "mlp:1", "cnn:2"]
    assert used.stderr.startswith("2 versions in use")
    some = cli("search", "--all-versions", "--limit", 2, "--sort", "-pushed")
    assert (first_column(some), some.stderr) == (["VERSION", "cnn:1", "cnn:2"], "2 of 3 versions.\n")
    none = cli("search", "op:Covn")
    assert none.stdout == ""
    assert "Did you mean Conv?" in none.stderr


def test_query_needs_no_more_quoting_than_the_shell_does(cli, zoo):
    for words, expected in [
        (["-op:Conv", "op:Relu"], "mlp:1"),
        (["-has:nan", "-name:mlp"], "cnn:2"),
        (["tag:note=two words"], "cnn:2"),
        (["-tag:note=two words"], "mlp:1"),
        (["tag:note=two* op:Conv"], "cnn:2"),
        (["(op:Loop", "OR", "op:Relu)"], "mlp:1"),
    ]:
        assert first_column(cli("search", *words)) == ["VERSION", expected], words


def test_json_pages_follow_each_other(cli, zoo):
    first = cli.json("search", "--limit", 1)
    second = cli.json("search", "--limit", 1, "--cursor", first["next"])
    assert (first["total"], second["next"]) == (2, None)
    assert [(hit["name"], hit["version"], len(hit["digest"])) for hit in first["results"] + second["results"]] == [
        ("mlp", 1, 64),
        ("cnn", 2, 64),
    ]


def test_ops_lists_the_operators_of_the_matching_versions(cli, zoo):
    result = cli("ops", "-op:Conv")
    assert first_column(result) == ["OPERATOR", "Add", "MatMul", "Relu"]
    assert result.stderr.startswith("3 operators in 1 version in use")
    (use,) = cli.json("ops", "op:Conv", "--all-versions")["ops"]
    assert (use["domain"], use["op_type"], use["versions"]) == ("ai.onnx", "Conv", 2)


def test_list_gives_the_models_or_the_versions_of_one(cli, zoo):
    models = cli("list")
    assert first_column(models) == ["MODEL", "cnn", "mlp"]
    assert "staging=2" in models.stdout
    assert first_column(cli("list", "cnn")) == ["VERSION", "cnn:2", "cnn:1"]
    assert [(model["name"], model["latest"]) for model in cli.json("list")["models"]] == [("cnn", 2), ("mlp", 1)]
    assert [hit["version"] for hit in cli.json("list", "cnn")["results"]] == [2, 1]


def test_empty_registry_says_how_to_start(cli):
    result = cli("list")
    assert result.stdout == ""
    assert "registry push" in result.stderr
    assert cli.json("list")["models"] == []


def test_a_reference_is_pointed_to_show_and_name(cli, registry):
    for name in ("bert", "nlp/bert"):
        registry.push(conv(), name=name)
    for ref in ("bert:3", "bert:production", "absent:3"):
        error = cli("search", ref, status=1).stderr
        assert f"`registry show {ref}`" in error
        assert f"name:{ref.partition(':')[0]}" in error
    assert "`registry show nlp/bert:1`" in cli("search", "nlp/bert:1").output
    assert "The keys are" in cli("search", "colour:red", status=1).stderr
    assert "Did you mean params?" in cli("search", "param:3", status=1).stderr


def test_metrics_that_are_asked_for_get_a_column_and_nans_a_mark(cli, registry):
    def columns(*arguments):
        return [line.split()[:4] for line in cli(*arguments).stdout.splitlines()]

    broken = conv()
    broken.graph.initializer[0].raw_data = b"\xff" * len(broken.graph.initializer[0].raw_data)
    registry.push(conv(), name="scored", metrics={"Acc": 0.95, "loss": 2})
    registry.push(broken, name="scored", metrics={"acc": 0.125})
    for query in (["metric:ACC>0.9"], ["metric:a*>0.9"], ["scored", "-has:nan", "--sort", "metric:acc"]):
        heading, row = columns("search", *query, "--all-versions")
        assert (heading[:3], row[:2]) == (["VERSION", "ACC", "OPSET"], ["scored:1", "0.95"])
    assert "ACC" not in cli("search", "scored").stdout
    assert columns("list", "scored") == [
        ["VERSION", "ACC", "LOSS", "OPSET"],
        ["scored:2", "NaN", "0.125", "17"],
        ["scored:1", "0.95", "2", "17"],
    ]


def test_ops_counts_every_obstacle_that_it_lists(cli, registry):
    registry.push(mlp(ir=10, opset=21), name="recent")
    result = cli("ops", "name:recent", "--unsupported-by", "onnxruntime@1.16")
    rows = result.stdout.splitlines()[1:]
    assert len(rows) > 1
    assert result.stderr.startswith(f"{len(rows)} obstacles among 1 version")


def test_habits_from_mlflow_get_a_hint_with_our_syntax(cli):
    assert "Did you mean metric:acc>0.9?" in cli("search", "metrics.acc > 0.9").stderr
    assert "Did you mean tag:team=nlp?" in cli("search", "tags.team = 'nlp'").stderr
    assert "Did you mean" not in cli("search", "metric:metrics.acc>0.9").stderr
    assert "Did you mean clf:production?" in cli("show", "clf@production", status=1).stderr
    assert "Did you mean" not in cli("show", "clf@1f3a9c04be77", status=1).stderr


def test_suspect_term_gets_a_query_to_paste(cli, zoo):
    for command in ("search", "ops"):
        assert "Try 'op:MatMul -op:Relu', which finds 0 versions." in cli(command, "op:MatMul", "-op:Rleu").stderr
    assert "Try op:Conv, which finds 1 version." in cli("search", "Conv").stderr


def test_metrics_without_a_column_are_named(cli, registry):
    registry.push(conv(), name="net", metrics={f"m{number}": 1200005 for number in range(6)})
    listed = cli("list", "net")
    assert (listed.stdout.count("1200005"), listed.stderr[:35]) == (4, "2 more metrics not shown: m4, m5. N")
    named = cli("search", *(f"metric:m{number}" for number in range(6)))
    assert named.stdout.count("1200005") == 6
    assert "not shown" not in named.stderr


def test_help_has_every_key(cli):
    text = cli("search", "--help").stdout
    assert [key for key in FILTERS if f" {key}:" not in text] == []
