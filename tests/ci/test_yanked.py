"""What `registry ci` makes of yanked versions."""

from tests.ci.checkout import small


def review(cli, *options, status=0):
    (model,) = cli.json("ci", "exports", "--no-run", *options, status=status)["models"]
    return model, [notice["code"] for notice in model["warnings"]]


def test_the_baseline_is_the_latest_that_is_not_yanked(registry, checkout, cli):
    registry.push(small(1), name="search/bert")
    registry.push(small(2), name="search/bert", alias="production")
    registry.yank("search/bert:2", "bad")
    checkout.export(small(3))
    assert review(cli, "--no-record")[0]["baseline"] == "search/bert:1"
    assert "yanked" in review(cli, "--no-record", "--against", "production")[1]
    registry.yank("search/bert:1", "bad")
    for against in ("latest", "unset"):
        model, warnings = review(cli, "--no-record", "--against", against)
        assert model["baseline"] is None and "all-yanked" in warnings


def test_yanked_files_fail_before_the_merge_too(registry, checkout, cli):
    checkout.export()
    review(cli, "--record")
    registry.yank("search/bert:1", "bad")
    for option in ("--no-record", "--record"):
        assert review(cli, option, status=1)[0]["error"]["code"] == "yanked"


def test_what_was_accepted_for_a_yanked_version_is_asked_again(registry, checkout, cli):
    registry.push(small(), name="search/bert", alias="production")
    checkout.export(small(1, batch=1))
    review(cli, "--record", "--against", "production", "--accept", "breaking")
    checkout.export(small(2, batch=1))
    review(cli, "--no-record", "--against", "production")
    registry.yank("search/bert:2", "bad")
    review(cli, "--no-record", "--against", "production", status=3)
