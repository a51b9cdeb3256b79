"""A model's description, owner and card."""

import pytest

from registry import Registry
from registry.records.errors import BadInput, NotFound, TooLarge
from tests.support.models import mlp


@pytest.fixture
def described(registry):
    for name in ("net", "other"):
        registry.push(mlp(width=4), name=name)
    registry.describe(
        "NET", description=" Ranks Größen ", owner="NLP team", card="# Net\r\n\r\nTrained on tickets.\r\n"
    )
    return registry


def test_they_belong_to_the_model_and_make_no_version(described):
    assert described.push(mlp(1, width=4), name="net").version == 2
    rows = [described.show("net:1"), described.show("net:2"), described.models()[0], *described.search("name:net")]
    assert {(row.description, row.owner) for row in rows} == {("Ranks Größen", "NLP team")}
    assert described.about("net").card == "# Net\n\nTrained on tickets."
    assert (described.show("other").description, described.models()[1].owner) == (None, None)


def test_only_what_changed_is_logged_and_an_empty_text_clears(described):
    about = described.describe("net", description="Ranks Größen", owner="")
    assert (about.description, about.owner, bool(about.card)) == ("Ranks Größen", None, True)
    described.describe("net", owner="")
    assert [entry.about for entry in described.log("net")][:1] == [{"owner": ""}] and len(described.log("net")) == 3


@pytest.mark.parametrize("query", ["GRÖSSEN", "tickets", "nlp", 'owner:"nlp team"', "owner:*"])
def test_search_finds_them(described, query):
    described.describe("other", description="nothing")
    assert [hit.name for hit in described.search(query)] == ["net"]


def test_a_versions_readme_stands_in_for_a_missing_card(registry, tmp_path):
    (readme := tmp_path / "README.md").write_bytes("\ufeff# Café".encode())
    registry.push(mlp(width=4), name="net", attach=[readme])
    registry.push(mlp(1, width=4), name="net")
    about = registry.about("net:1")
    assert (about.card, about.readme, registry.about("net").card) == ("# Café", "net:1#README.md", None)
    registry.describe("net", card="Own")
    assert (registry.about("net:1").card, registry.about("net:1").readme) == ("Own", None)


@pytest.mark.parametrize(
    ("name", "fields", "error"),
    [
        ("net", {"owner": "a\nb"}, BadInput),
        ("net", {"description": "a\0"}, BadInput),
        ("net", {"card": "x" * 200_001}, TooLarge),
        ("net:1", {"owner": "a"}, BadInput),
        ("missing", {"owner": "a"}, NotFound),
    ],
)
def test_bad_input_changes_nothing(described, name, fields, error):
    before = described.about("net")
    with pytest.raises(error):
        described.describe(name, **fields)
    assert described.about("net") == before


def test_they_survive_copy_and_recover(described, tmp_path):
    with Registry.open(tmp_path / "copy") as copy:
        described.copy_to(copy)
        described.describe("net", owner="search")
        described.copy_to(copy)
    (tmp_path / "copy/registry.db").unlink()
    with Registry.open(tmp_path / "copy") as copy:
        copy.recover()
        assert copy.about("net") == described.about("net")
