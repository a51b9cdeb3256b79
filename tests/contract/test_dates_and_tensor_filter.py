"""Searches that must not depend on the server's zone or on the database."""

import os
import subprocess
import sys
import time
from datetime import datetime

import pytest
from onnx import helper
from sqlalchemy import func, select, update

from registry import BadInput, Registry
from registry.index import schema
from registry.protocol.requests import ListTensors
from registry.records.times import parse_period
from tests.support.models import conv, make_model, value, weight

LOS_ANGELES = "PST8PDT,M3.2.0,M11.1.0"
# The clocks go back there on 1 November 2026, so that day has 25 hours.
PUSHES = {
    "before": "2026-11-01T06:59:59.5Z",
    "first": "2026-11-01T07:00:00Z",
    "last": "2026-11-02T07:59:59.5Z",
    "after": "2026-11-02T08:00:00Z",
}


@pytest.fixture
def set_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda zone: (patch.setenv("TZ", zone), time.tzset())
    time.tzset()


def push_at_known_times():
    with Registry.open() as local:
        for name, moment in PUSHES.items():
            local.push(conv(), name=name)
            with local._backend.context.database.write() as connection:
                newest = connection.scalar(select(func.max(schema.versions.c.id)))
                row = update(schema.versions).where(schema.versions.c.id == newest)
                connection.execute(row.values(pushed_at=datetime.fromisoformat(moment)))


def test_a_date_is_the_local_day(registry, set_zone):
    push_at_known_times()
    set_zone(LOS_ANGELES)
    for query, names in {
        "pushed:2026-11-01": "first last",
        'PUSHED:"2026-11-01"': "first last",
        "-pushed:2026-11-01": "before after",
        "pushed:>2026-11-01": "after",
        "pushed:>=2026-11-01": "first last after",
        "pushed:<=2026-11-01": "before first last",
        "(pushed:<2026-11-01 OR pushed:2026-11-02..*) op:Conv": "before after",
        "pushed:2026-10-31..2026-11-01": "before first last",
        "pushed:2026-11-01T23:59": "last",
        'pushed:"2026-11-01 23:59"': "last",
        "pushed:2026-11-01Z": "before first",
        "pushed:2026-11-02-08:00": "after",
        "pushed:2026-11-02T07:59:59.500000Z": "last",
        "pushed:>2026-11-02T07:59:59.499999Z": "last after",
    }.items():
        assert {hit.name for hit in registry.search(query)} == {*names.split()}, query
        assert registry.ops(query).total == len(names.split()), query


def test_an_error_quotes_the_query_as_typed(registry):
    for query in ("pushed:2026-11-01 opest:17", "pushed:2026-11-01 pushed:2026-13-01", "pushed:9999-12-31", "pushed:"):
        with pytest.raises(BadInput) as caught:
            registry.search(query)
        assert caught.value.message.splitlines()[1].strip() == query


def test_each_client_finds_the_dates_that_it_is_shown(server, set_zone):
    push_at_known_times()
    set_zone("JST-9")
    variables = {"TZ": LOS_ANGELES, "ONNX_REGISTRY_URL": server.url, "ONNX_REGISTRY_TOKEN": server.token}
    command = [sys.executable, "-m", "registry", "search", "pushed:2026-11-01"]
    table = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True).stdout
    assert len(table.splitlines()) == 3 and "2026-11-01 00:00" in table and "2026-11-01 23:59" in table
    headers = {"Authorization": f"Bearer {server.token}"}
    page = server.app.test_client().get("/?q=pushed:2026-11-01", headers=headers).text
    assert page.count('title="2026-11-01 ') == page.count("<time") == 2


def test_a_day_whose_midnight_is_skipped(set_zone):
    set_zone("BRT3BRST,M11.1.0/0,M2.3.0/0")
    start, end, _ = parse_period("2018-11-04")
    assert (start.isoformat(), end.isoformat()) == ("2018-11-04T03:00:00+00:00", "2018-11-05T02:00:00+00:00")


def test_the_tensor_filter_ignores_case_in_any_script(registry):
    names = ["Übergang", "über_2", "U\u0308bel", "STRASSE", "Straße", "Шифт", "100%"]
    weights = [weight(name, (2,), seed) for seed, name in enumerate(names)]
    nodes = [helper.make_node("Sum", ["x", *names], ["y"])]
    registry.push(make_model(nodes, [value("x", [2])], [value("y", [2])], weights), name="net")
    for pattern, expected in {
        "Übergang": names[:1],
        "ÜBE": names[:3],
        "straße": names[3:5],
        "шИФТ": ["Шифт"],
        "ü*G": names[:1],
        "g*ü": [],
        "_": ["über_2"],
        "%": ["100%"],
        "FLOAT32": names,
    }.items():
        page = registry._backend.call(ListTensors("net", pattern, "position"))
        assert ([tensor.name for tensor in page.tensors], page.total) == (expected, len(expected)), pattern
    first = registry._backend.call(ListTensors("net", "übe", "-position", 2))
    rest = registry._backend.call(ListTensors("net", "übe", "-position", 2, first.next))
    assert ([tensor.name for tensor in first.tensors + rest.tensors], rest.next) == (names[2::-1], None)
