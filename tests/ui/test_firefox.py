from registry.server.sessions import OneTimeLink
from tests.support.firefox import running_firefox
from tests.support.serving import eventually
from tests.ui.gallery import small


def test_sign_in_search_promote_draw_and_sign_out(serve, tmp_path):
    site = serve(link=(link := OneTimeLink()))
    site.local.push(small(), name="net")
    with running_firefox(tmp_path) as firefox:
        firefox.goto(f"{site.url}/login#{link.secret}")
        firefox.type("[role=combobox]", "op:matm")
        assert firefox.text(".who span").startswith("browser-")
        assert firefox.evaluate("getComputedStyle(document.querySelector('.top')).display") == "flex"
        firefox.click("[role=listbox] [role=option]")
        assert firefox.evaluate("document.querySelector('[role=combobox]').value") == "op:MatMul "

        firefox.goto(f"{site.url}/promote?ref=net:1&alias=production")
        firefox.click("main button.primary")
        eventually(lambda: site.local.show("net").aliases == ["production"])
        assert "version 1" in firefox.text(".aliases")

        firefox.goto(f"{site.url}/graph?ref=net:1")
        firefox.enter_frame()
        eventually(lambda: "MatMul" in firefox.evaluate("document.querySelector('#canvas')?.textContent ?? ''"))

        firefox.goto(f"{site.url}/docs")
        firefox.click(".who button")
        assert firefox.text("#sign-in h1") == "Sign in"
    assert [token.name for token in site.local.tokens()] == ["tester"]
