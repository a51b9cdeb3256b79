import pytest

from registry import BadInput, NotFound
from tests.support.models import conv


@pytest.fixture(autouse=True)
def two_versions(registry):
    for seed in (1, 2):
        registry.push(conv(seed), name="net")


def test_moving_an_alias_says_where_it_was(registry):
    moves = [registry.set_alias(ref, "Production") for ref in ("net:1", "net", "net:production")]
    assert [(move.version, move.previous) for move in moves] == [(1, None), (2, 1), (2, 2)]
    assert (registry.show("net:1").aliases, registry.show("net:2").aliases) == ([], ["production"])


def test_alias_keeps_an_old_version_in_use_until_it_is_removed(registry, refused):
    registry.set_alias("net:1", "production")
    assert [hit.version for hit in registry.search()] == [2, 1]
    removed = registry.remove_alias("net", "PRODUCTION")
    assert (removed.version, removed.previous) == (None, 1)
    assert [hit.version for hit in registry.search()] == [2]
    assert registry.show("net:1").aliases == []
    with refused(NotFound, "no-such-alias"):
        registry.remove_alias("net", "production")


def test_each_model_has_its_own_aliases(registry):
    registry.set_alias("net:2", "production")
    registry.push(conv(), name="other", alias="production")
    registry.remove_alias("other", "production")
    assert registry.show("net:production").version == 2


def test_alias_that_could_be_read_as_something_else_is_refused(registry, refused):
    for alias in ("Latest", "3", "", "a/b", "a:b", "a#b", "a b"):
        with refused(BadInput, "bad-alias"):
            registry.set_alias("net:1", alias)


def test_tags_are_set_replaced_and_removed_whatever_their_case(registry):
    registry.tag("net:1", {"Team": "a", "draft": ""}, metrics={"F1": 0.1})
    labels = registry.tag("net:1", {"team": "b", "DRAFT": None}, metrics={"f1": 0.2})
    shown = registry.show("net:1")
    assert (labels.tags, labels.metrics) == (shown.tags, shown.metrics) == ({"team": "b"}, {"f1": 0.2})
    assert registry.show("net:2").tags == {}
    assert [registry.search(f"tag:team={team}", all_versions=True).total for team in "ab"] == [0, 1]


def test_removing_a_tag_that_is_not_there_changes_nothing(registry, refused):
    with refused(NotFound, "no-such-tag"):
        registry.tag("net", {"team": "a", "absent": None})
    assert registry.show("net").tags == {}


def test_aliases_are_listed_with_those_that_are_only_protected(registry):
    def aliases_of(*name):
        return [(alias.name, alias.alias, alias.version, alias.protected) for alias in registry.aliases(*name)]

    for name in ("nlp/Net", "a"):
        registry.push(conv(), name=name, alias="staging")
    registry.protect("a", "staging")
    registry.protect("nlp/net", "production")
    assert aliases_of("nlp/net") == [("nlp/Net", "production", None, True), ("nlp/Net", "staging", 1, False)]
    assert aliases_of() == [("a", "staging", 1, True), *aliases_of("nlp/net")]
