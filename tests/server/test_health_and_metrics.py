import re
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from registry.protocol.routes import PREFIX
from registry.service import versions
from tests.server.harness import refusal
from tests.support.models import conv


@pytest.mark.parametrize("fault", ["store gone", "database behind", "database damaged"])
def test_server_whose_data_is_not_in_order_is_alive_but_not_ready(server, api, isolated, caplog, fault):
    database = isolated / "registry/registry.db"
    backup = database.read_bytes()
    server.local.push(conv(), name="net")
    assert api("GET", "/readyz", token=None).json == {"status": "ok"}
    if fault == "store gone":
        shutil.rmtree(isolated / "registry/store")
    else:
        database.write_bytes(backup if fault == "database behind" else b"x" * 4096)
    response = api("GET", "/readyz", token=None)
    assert refusal(response) == (503, "unavailable")
    assert str(isolated) not in response.text
    assert str(isolated) in caplog.text
    assert api("GET", "/healthz", token=None).json == {"status": "ok"}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(KeyError, (500, "internal")), (OSError, (503, "unavailable")), (TimeoutError, (503, "unavailable"))],
)
def test_failure_of_the_server_is_explained_in_its_log_alone(api, monkeypatch, caplog, kind, expected):
    def failing(*_):
        raise kind("inner detail")

    monkeypatch.setattr(versions, "list_models", failing)
    response = api("GET", "models")
    assert refusal(response) == expected
    assert "inner detail" in caplog.text
    assert "inner detail" not in response.text


def test_unknown_route_or_method_is_refused_in_json(api):
    assert refusal(api("GET", "absent")) == (404, "no-such-route")
    assert refusal(api("PUT", "whoami")) == (405, "wrong-method")


def test_metrics_count_by_route_and_name_no_model(server, api):
    server.local.push(conv(), name="hidden")
    for path in ("files/hidden", "files/hidden:1", "files/hidden:2", "/hidden"):
        api("GET", path)
    text, route = api("GET", "/metrics").text, f"{PREFIX}/files/<path:ref>"
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    counts = {
        (sample.name, sample.labels.get("status")): sample.value
        for sample in samples
        if sample.labels["route"] == route
    }
    assert [counts["registry_requests_total", status] for status in ("200", "404")] == [2, 1]
    assert counts["registry_response_bytes_total", None] > 2 * conv().ByteSize()
    assert "hidden" not in text


def test_specification_and_docs_cover_every_route_and_need_no_network(server, api):
    specification, page = api("GET", "/openapi.json", token=None), api("GET", "/docs", token=None).text
    rules = [rule.rule for rule in server.app.url_map.iter_rules() if rule.rule.startswith(PREFIX)]
    assert set(specification.json["paths"]) == {re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule) for rule in rules}
    assert all(f"<code>{path}</code>" in page for path in specification.json["paths"])
    named = set(re.findall(r'#/components/schemas/([^"]+)', specification.text))
    assert named <= set(specification.json["components"]["schemas"])
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))
    assert not re.search(r'(src|href)="(\w+:|//)', page)
