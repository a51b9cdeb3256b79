"""What a newcomer meets: the commands that the pages give, signing in and out, and the API's page."""

import os
import re
import shlex

import pytest

from registry import Registry
from registry.records.errors import Unavailable
from registry.server import auth
from registry.server.sessions import OneTimeLink
from tests.server.harness import bearer
from tests.support.models import save
from tests.support.serving import Served, eventually
from tests.ui.gallery import small
from tests.ui.visitors import OWN, find_all, read, signed_in

HTML = {"Accept": "text/html"}


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """The folder to serve. Its name must be quoted in a shell."""
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(path := tmp_path / "team's models"))
    return path


def by_link(site):
    client, link = site.app.test_client(), site.app.extensions["registry"].options.link
    assert client.post("/login", data={"link": link.secret}, headers=OWN).status_code == 303
    return client


def commands(page):
    return [shlex.split(text)[1:] for text in find_all(r'data-copy="([^"]*)"', page)]


def token_names(site):
    return [token.name for token in site.local.tokens()]


@pytest.mark.parametrize("has_link", [True, False])
def test_commands_of_the_empty_page_push_to_the_served_registry(folder, serve, cli, monkeypatch, tmp_path, has_link):
    site = serve(link=OneTimeLink())
    client = by_link(site) if has_link else signed_in(site, site.token)
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(tmp_path / "another"))
    monkeypatch.chdir(save(small(), tmp_path / "work/model.onnx").parent)
    for command in commands(read(client, "/").replace("http://localhost", site.url)):
        cli(*command, input=site.token)
    assert [hit.name for hit in site.local.search()] == ["model"]


def test_command_of_the_sign_in_page_makes_a_token_that_it_accepts(site, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(tmp_path / "another"))
    cli("login", site.url, input=site.token)
    (command,) = commands(site.app.test_client().get("/login", base_url=site.url).text)
    assert "NAME" in read(signed_in(site, cli.json(*command)["token"]), "/")


def test_serve_prints_the_command_for_the_first_token_of_its_own_folder(cli, tmp_path):
    served = Served(tmp_path / "temporary", ["--registry", str(tmp_path / "team's models")])
    try:
        url = served.url()
        eventually(lambda: re.search("registry token create .*\n", served.log.read_text()))
        (command,) = re.findall("registry (token create .*)", served.log.read_text())
        with Registry.open(url, token=cli.json(*shlex.split(command))["token"]) as remote:
            assert remote.whoami().role == "admin"
    finally:
        served.process.terminate()
        served.ended()


def test_only_whoever_started_the_server_sees_its_folder_and_nobody_its_database(stack, serve):
    site = serve(link=OneTimeLink(), anonymous_read=True)
    folder, *others = (os.environ.get(f"ONNX_REGISTRY_{name}") for name in ("URL", "DATABASE", "STORAGE"))
    clients = {"anonymous": site.app.test_client(), "admin": signed_in(site, site.token), "link": by_link(site)}
    pages = {who: read(client, "/") + read(client, "/login") for who, client in clients.items()}
    assert [who for who, page in pages.items() if folder in page] == (["link"] if stack == "folder" else [])
    assert [address for address in others if address and address in "".join(pages.values())] == []


def test_browser_is_not_told_to_run_registry_login_but_a_program_is(site):
    client = signed_in(site, site.token)
    site.local.revoke_token("tester")
    for response in (client.get("/"), client.post("/login", data={"token": "wrong"}, headers=OWN)):
        (alert,) = find_all(r'role="alert">(.*?)</p>', response.text)
        assert "revoked" in alert and "registry login" not in alert
    for token in ("wrong", None):
        refusal = site.app.test_client().get("/api/v1/whoami", headers=bearer(token))
        assert "`registry login`" in refusal.json["error"]["message"]


@pytest.mark.parametrize("path", ["/logout", "/login"])
def test_leaving_a_links_sign_in_revokes_its_token(serve, path):
    client = by_link(site := serve(link=OneTimeLink()))
    secret = client.get_cookie("registry").value
    assert client.post("/login", data={"token": "wrong"}, headers=OWN).status_code == 401
    assert len(token_names(site)) == 2
    assert client.post(path, data={"token": site.token}, headers=OWN).status_code == 303
    assert token_names(site) == ["tester"]
    client.set_cookie("registry", secret)  # as a second click sends it
    assert client.get("/").status_code == 401
    assert client.post("/logout", headers=OWN).status_code == 303


def test_signing_out_keeps_a_pasted_token_whatever_its_name(site):
    client = signed_in(site, site.local.create_token("browser-abcdef", "admin").token)
    client.post("/logout", headers=OWN)
    assert "browser-abcdef" in token_names(site)


@pytest.mark.parametrize("address", ["/docs", "/no/such/page", "/models/absent", "/logout", "/static/absent.css"])
def test_every_page_names_its_user_or_offers_to_sign_in(serve, address):
    site = serve(anonymous_read=True)
    for client, expected in ((signed_in(site, site.token), "tester"), (site.app.test_client(), "Sign in")):
        (corner,) = find_all(r'<div class="who">(.*?)</div>', client.get(address, headers=HTML).text)
        assert expected in corner


def test_pages_still_render_when_the_user_cannot_be_looked_up(site, monkeypatch):
    client, attempts = signed_in(site, site.token), []

    def fail(*_):
        attempts.append(1)
        raise Unavailable("The database is down.")

    monkeypatch.setattr(auth, "authenticate", fail)
    assert [client.get(address, headers=HTML).status_code for address in ("/docs", "/absent", "/")] == [200, 404, 503]
    assert len(attempts) == 3


def test_contents_of_the_api_page_lead_to_every_route_and_record(site):
    page = read(site.app.test_client(), "/docs")
    (contents,) = find_all(r'<nav [^>]*aria-label="Contents">(.*?)</nav>', page)
    sections = find_all(r'<section class="card" id="([^"]*)"', page)
    assert len(set(sections)) == len(sections) == page.count("<section") > 50
    assert find_all(r'href="#([^"]*)"', contents) == sections
