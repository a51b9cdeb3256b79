import time

import pytest

from registry.server import sessions
from tests.ui.gallery import small
from tests.ui.visitors import OWN, find_all, read, signed_in

PROMOTE = {"ref": "net:1", "alias": "production"}
ROLL_BACK = {"name": "net", "alias": "production", "expect": "2"}


@pytest.fixture
def net(site):
    for seed in range(2):
        site.local.push(small(seed), name="net", alias="production")
    return site


def forms(client):
    return find_all(r'action="/(promote|rollback)"', read(client, "/models/net") + read(client, "/models/net:1"))


def writes(client, headers=OWN):
    posts = (("/rollback", ROLL_BACK), ("/promote", PROMOTE))
    return [client.post(path, data=form, headers=headers).status_code for path, form in posts]


@pytest.mark.parametrize(("role", "patterns"), [("read", []), ("write", ["nlp/*"])])
def test_token_that_may_not_change_a_model_sees_no_form_and_is_refused(net, role, patterns):
    client = signed_in(net, net.local.create_token("someone", role, patterns=patterns).token)
    assert forms(client) == []
    assert writes(client) == [403, 403]
    assert net.local.show("net:production").version == 2


def test_only_an_admin_moves_a_protected_alias(net):
    writer = signed_in(net, net.local.create_token("writer", "write", patterns=["n*"]).token)
    assert forms(writer) == ["rollback", "promote", "promote"]
    net.local.protect("net", "production")
    assert forms(writer) == ["promote", "promote"]
    assert writes(writer) == [403, 403]
    assert net.local.show("net:production").version == 2
    assert "rollback" in forms(admin := signed_in(net, net.token))
    assert writes(admin) == [303, 303]
    assert net.local.show("net:production").version == 1


def test_second_click_on_roll_back_goes_no_further(net):
    net.local.push(small(2), name="net", alias="production")
    client = signed_in(net, net.token)
    statuses = [client.post("/rollback", data=ROLL_BACK | {"expect": "3"}, headers=OWN).status_code for _ in range(2)]
    assert (statuses, net.local.show("net:production").version) == ([303, 303], 2)


@pytest.mark.parametrize("headers", [{}, {"Origin": "null"}, {"Origin": "http://localhost:9"}])
def test_cookie_writes_only_from_our_own_origin(net, headers):
    client = signed_in(net, net.token)
    assert writes(client, headers) == [403, 403]
    for path in ("/login", "/logout"):
        assert client.post(path, data={"token": net.token}, headers=headers).status_code == 403
    assert net.local.show("net:production").version == 2


@pytest.mark.parametrize(("public", "path"), [(None, "/"), ("https://models.example/ml", "/ml/")])
def test_cookie_is_hidden_from_scripts_and_kept_to_the_site(serve, public, path):
    site = serve(public_url=public)
    origin = {"Origin": "https://models.example"} if public else OWN
    client = site.app.test_client()
    client.post(f"{path}login", data={"token": site.token}, headers=origin)
    cookie = client.get_cookie("registry", path=path)
    assert (cookie.http_only, cookie.same_site, cookie.secure) == (True, "Lax", bool(public))
    assert cookie.max_age == 30 * 86400
    client.post(f"{path}logout", headers=origin)
    assert client.get_cookie("registry", path=path) is None


@pytest.mark.parametrize("prefix", ["", "/ml"])
def test_next_cannot_leave_the_site(serve, prefix):
    site = serve(public_url=f"http://localhost{prefix}")

    def landing(next_url):
        return site.app.test_client().post("/login", data={"token": site.token, "next": next_url}, headers=OWN).location

    away = ["//a.example", "/\\a.example", "/\t/a.example", "https://a.example", "javascript:1", "/\r\nX: y", ""]
    away += ["/other", "/mlx", "/ml/../other", "/ml/%2E./other", "/ml/..\\other"] if prefix else []
    assert {next_url: landing(next_url) for next_url in away} == dict.fromkeys(away, f"{prefix}/")
    for page in ("/models/%C3%A9:1?sort=name", "/?q=opset%3A13..15"):
        (next_url,) = find_all(r'name="next" value="([^"]*)"', site.app.test_client().get(prefix + page).text)
        assert landing(next_url) == prefix + page


def test_revoked_token_signs_its_browser_out(site):
    client = signed_in(site, site.token)
    site.local.revoke_token("tester")
    response = client.get("/")
    assert response.status_code == 401 and "has been revoked" in response.text


def test_link_is_refused_when_wrong_or_over_an_hour_old(serve, monkeypatch):
    site = serve(link=(link := sessions.OneTimeLink()))

    def redeem(secret):
        return site.app.test_client().post("/login", data={"link": secret}, headers=OWN).status_code

    assert redeem("é" + link.secret) == 401
    with monkeypatch.context() as patch:
        later = time.time() + 3601
        patch.setattr(sessions.time, "time", lambda: later)
        assert redeem(link.secret) == 401
    assert redeem(link.secret) == 303
