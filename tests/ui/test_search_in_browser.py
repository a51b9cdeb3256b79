from playwright.sync_api import expect

from registry.index.search.filters import FILTERS
from tests.ui.gallery import small

expect.set_options(timeout=20_000)


def test_completion_offers_every_key_and_replaces_the_whole_word(open_tab, gallery):
    page = open_tab(gallery).page
    page.goto("/")
    box, options = page.get_by_label("Query"), page.locator("#completions code")
    box.click()
    expect(options).to_have_text([f"{key}:" for key in FILTERS])
    box.fill("metric:acc")
    expect(options).to_have_text(["metric:accuracy"])
    box.fill("-op:Maul opset:17")
    for key in ("Home", *["ArrowRight"] * 6, "t"):
        box.press(key)
    expect(options).to_have_text(["op:MatMul"])
    options.click()
    expect(box).to_have_value("-op:MatMul opset:17")


def test_controls_agree_with_the_list_after_back(open_tab, gallery):
    page = open_tab(gallery).page
    page.goto("/")
    page.get_by_label("Sort").select_option("name")
    page.wait_for_url("**sort=name")
    page.get_by_label("All versions").check()
    page.wait_for_url("**all_versions=1**")
    page.go_back()
    expect(page.get_by_label("All versions")).not_to_be_checked()
    page.go_back()
    expect(page.get_by_label("Sort")).to_have_value("pushed")


def test_facets_are_reached_and_filtered_on_a_phone(open_tab, gallery):
    page = open_tab(gallery, viewport={"width": 375, "height": 667}).page
    page.goto("/")
    expect(jump := page.get_by_role("link", name="Filters")).to_be_in_viewport()
    jump.click()
    expect(box := page.get_by_label("Filter these lists")).to_be_in_viewport()
    box.fill("tanh")
    expect(page.locator(".facet li:visible")).to_have_count(1)
    page.get_by_label("Exclude Tanh").click()
    expect(page.get_by_label("Query")).to_have_value("-op:Tanh")


def test_an_arrow_key_does_not_lose_completions_that_are_on_their_way(site, open_tab):
    site.local.push(small(), name="net")
    page, held = open_tab(site).page, []
    page.goto("/")
    box, options = page.get_by_role("combobox", name="Query"), page.locator("#completions li")
    box.click()
    expect(options.first).to_be_visible()
    page.route("**/vocabulary?key=name*", lambda route: held.append(route))
    with page.expect_request("**/vocabulary?key=name*"):
        box.fill("name:")
    box.press("ArrowDown")
    held[0].continue_()
    expect(options).to_have_text(["name:net"])
