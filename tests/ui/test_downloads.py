"""A version's page in Chromium: what Download saves runs in onnxruntime, and a phone has it in reach."""

import shutil

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.bundles import files_in, many_files, nested_bundle, output_of
from tests.support.models import mlp


def download(page, label, folder):
    """Clicks the link, and unpacks what the browser saved under the name that it chose."""
    with page.expect_download() as started:
        page.get_by_role("link", name=label).click()
    started.value.save_as(saved := folder / started.value.suggested_filename)
    shutil.unpack_archive(saved, saved.with_suffix(""))
    return saved.with_suffix("")


def test_graphs_of_a_nested_bundle_arrive_with_their_own_weights(stack, site, open_tab, tmp_path):
    site.local.push(source := nested_bundle(tmp_path / "sd"), bundle=True)
    expected = {path: output_of(source / path) for path in ("unet/model.onnx", "vae/model.onnx")}
    assert expected["unet/model.onnx"] != expected["vae/model.onnx"]
    page = open_tab(site).page
    page.goto("/models/sd:1")
    whole = download(page, "Download all", tmp_path)
    assert files_in(whole) == files_in(source)
    for path, output in expected.items():
        page.get_by_role("navigation", name="Graphs").get_by_text(path).click()
        part = download(page, f"Download {path}", tmp_path)
        assert sorted(files_in(part)) == ["config.json", path, f"{path}.data"]
        assert output_of(part / path) == output_of(whole / path) == output


def test_version_of_over_100_files_arrives_whole(site, open_tab, tmp_path):
    site.local.push((source := many_files(tmp_path / "net")) / "model.onnx", name="net")
    page = open_tab(site, java_script_enabled=False).page
    page.goto("/models/net:1")
    folder = download(page, "Download", tmp_path)
    assert len(files_in(folder)) == 103 and files_in(folder) == files_in(source)
    assert output_of(folder / "model.onnx") == output_of(source / "model.onnx")


def test_phone_has_download_and_promote_on_the_first_screen_and_providers_further_down(site, open_tab):
    site.local.push(mlp(activation="Softsign", batch=1), name="net", message="A long story. " * 500)
    page = open_tab(site, viewport={"width": 375, "height": 667}).page
    page.goto("/models/net:1")
    expect(page.get_by_role("link", name="Download")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Promote")).to_be_in_viewport()
    page.locator("[data-providers]").scroll_into_view_if_needed()
    expect(page.locator("#runtimes")).to_contain_text("2 of 6 nodes fall back to the CPU")
    assert Axe().run(page).violations_count == 0
    page.get_by_role("link", name="nnapi", exact=True).click()
    expect(page.locator("#nnapi")).to_contain_text("Softsign")
    assert Axe().run(page).violations_count == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
