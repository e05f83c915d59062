"""report.html in headless Chromium, with no network."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fa_ci.records.result import Case, Change, Finding, Trend
from fa_ci.reports import html
from fa_ci.reports.overview import Overview
from tests.support.reports import result_with

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="needs Chromium"), pytest.mark.xdist_group("page")]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda request: request.url.startswith("file:") or troubles.append(request.url))

    def show(result):
        (tmp_path / "report.html").write_text(html.render(Overview([result])))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert troubles == []


@pytest.mark.parametrize("name", ["<script>", "</script><script>window.ran=1</script>", '"><img src=x onerror=ran=1>'])
def test_a_name_that_is_markup_shows_as_text(show, name):
    changes = [Change(name, name, name, name, 1, 2, "slower", 1.0)]
    trends = [Trend(name, name, name, name, [1, 1, 2, 2], 2, 1.0, name)]
    result = result_with(name, changes=changes, trends=trends, left_out=[name], compared_with=name)
    result.benchmarks[0].chart, result.benchmarks[0].length = name, 128
    page = show(result)
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 2, 0]
    expect(page.locator(".tests td").nth(2)).to_have_text(name)
    expect(page.locator(".changes td").first).to_have_text(name)


def test_any_of_50_000_tests_can_be_found(show):
    tests = [Case(f"test_attention[{n}]", "failed" if n % 100 == 0 else "passed", "unit") for n in range(50_000)]
    for case in tests[::100]:
        case.message, case.source = "wrong", f"{case.id}.py:1"  # so that each has a cause of its own
    page = show(result_with(tests=tests, kernels=[]))
    expect(page.get_by_text("showing 200 of 50,000")).to_be_visible()
    expect(page.get_by_text("And 400 more among the tests and kernels.")).to_be_visible()
    page.get_by_label("Filter the tests").fill("passed [49999]")
    expect(page.locator(".tests tr")).to_have_count(1)


def test_the_page_follows_the_colour_scheme_and_fits_a_phone(show):
    page, backgrounds = show(result_with("a_long_name_" * 30)), set()
    page.set_viewport_size({"width": 390, "height": 800})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_warnings_stand_apart_and_sentences_need_no_scrolling(show):
    warning = Finding("int32-offset", "warning", "k", "k.py:3", "A long sentence. " * 40)
    page = show(result_with("Another one. " * 40, findings=[warning]))
    assert page.locator("h3:text('Warnings') ~ article b").all_inner_texts() == [
        "warning: k has a 32-bit offset that large tensors will wrap"
    ]
    assert page.evaluate("[...document.querySelectorAll('article pre')].every((e) => e.scrollWidth <= e.clientWidth)")
    assert "Triton Triton" not in page.inner_text("body")
