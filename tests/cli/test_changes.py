import pytest

from tests.support.models import conv


@pytest.fixture(autouse=True)
def two_versions(registry):
    for seed in (1, 2):
        registry.push(conv(seed), name="net")


def test_alias_says_what_moved(cli):
    for command, expected in [
        ("set net:1 production", "net:production is now version 1"),
        ("set net production", "net:production is now version 2 (was 1)"),
        ("set net:2 production", "net:production is already version 2"),
        ("rm net:production", "Removed net:production, which was version 2"),
    ]:
        assert cli("alias", *command.split()).stdout == f"{expected}\n"
    moved = {"name": "net", "alias": "staging", "version": 1, "previous": None}
    assert cli.json("alias", "set", "net:1", "staging").items() >= moved.items()
    assert cli.json("alias", "rm", "net", "staging")["previous"] == 1


def test_tag_prints_the_labels_that_the_version_has_now(cli):
    assert cli("tag", "set", "net:1", "a=1", "b=2").stdout == "net:1  a=1, b=2\n"
    assert cli("tag", "rm", "net:1", "a", "b").stdout == "net:1  no tags\n"
    labels = cli.json("tag", "set", "net", "a=1", "--metric", "f1=0.5")
    assert (labels["version"], labels["tags"], labels["metrics"]) == (2, {"a": "1"}, {"f1": 0.5})


def test_reindex_counts_versions_and_fails_if_one_is_damaged(cli, isolated):
    assert cli("reindex").stdout == "Reindexed 2 versions.\n"
    assert cli.json("reindex", "net:1")["reindexed"] == 1
    next(isolated.glob("registry/store/chunks/*/*")).unlink()
    result = cli("reindex", status=1)
    assert result.stdout == "Reindexed 1 version.\n"
    assert result.stderr.startswith("error: net:")
