"""The reports of real runs, as Chromium shows them."""

from contextlib import contextmanager
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("report")
each_outcome = pytest.mark.parametrize("outcome", ["passed", "failed", "unresolved"])
OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"
RENDERED = "[...document.querySelectorAll('body *')].filter(e => e.checkVisibility())"


def report_of(ran):
    return Path(ran["record"], "report.html")


@pytest.fixture
def opened(browser):
    @contextmanager
    def open_report(report, **options):
        """Whatever a test does in it, the page stays silent and asks for nothing."""
        noise, requests = [], []
        with browser.new_page(**options) as page:
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda happening: noise.append(str(happening)))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(report.as_uri())
            yield page
        assert noise == []
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]

    return open_report


@each_outcome
def test_axe_finds_nothing_in_light_or_dark(outcome, request, opened, axe_source):
    with opened(report_of(request.getfixturevalue(outcome))) as page:
        page.evaluate(OPEN_ALL)
        page.evaluate(axe_source)
        backgrounds = []
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate("axe.run({resultTypes: ['violations']})")
            assert {v["id"]: v["nodes"][0]["html"] for v in found["violations"]} == {}
            assert "color-contrast" in [rule["id"] for rule in found["passes"]]
            backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert backgrounds == ["rgb(247, 247, 245)", "rgb(19, 21, 24)"]


@each_outcome
def test_a_narrow_page_holds_markup_as_text_and_is_reached_by_keyboard(
    outcome, request, opened, markup
):
    report = report_of(request.getfixturevalue(outcome))
    with opened(report, viewport={"width": 360, "height": 740}) as page:
        assert outcome.capitalize() in page.inner_text("h1")
        stops = page.evaluate("document.querySelectorAll('a, summary, [tabindex]').length")
        for number in range(stops):
            page.keyboard.press("Tab")
            place, outline, closed = page.evaluate(
                """() => [
                    [...document.querySelectorAll('a, summary, [tabindex]')]
                        .indexOf(document.activeElement),
                    getComputedStyle(document.activeElement).outlineStyle,
                    document.activeElement.matches('details:not([open]) > summary'),
                ]"""
            )
            assert (place, outline) == (number, "solid")
            if closed:
                page.keyboard.press("Enter")
        assert page.locator("details:not([open])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert markup in page.inner_text("main")
        assert page.locator("script, marquee, [onerror], img:not([src^='data:'])").count() == 0


def test_a_failed_check_shows_its_findings_with_their_evidence(failed, opened):
    with opened(report_of(failed)) as page:
        headings = [text.split()[0] for text in page.locator("h2").all_inner_texts()]
        assert headings[:4] == ["Requirements", "Other", "Findings", "Not"]
        assert "unsupported" in page.inner_text("#requirements summary")
        page.evaluate(OPEN_ALL)
        findings = page.inner_text("#findings")
        assert "test_greets[<marquee>name</marquee>]" in findings
        assert "\\x1b[2J" in findings
        picture = page.get_by_alt_text("The page when page failed")
        picture.scroll_into_view_if_needed()
        assert picture.evaluate("img => img.decode().then(() => img.naturalWidth)") == 1280


def test_the_chart_leads_to_an_iteration_without_any_script(passed, opened):
    with opened(report_of(passed), java_script_enabled=False) as page:
        cells = page.locator("#chart tr", has_text="unseen").locator("td")
        assert cells.all_inner_texts() == ["✕", "✓"]
        assert [cell.get_attribute("aria-label") for cell in cells.all()] == ["failed", "passed"]
        page.get_by_role("link", name="Iteration 1").click()
        parts = page.locator("#iteration-1 > details > summary > b")
        assert parts.all_inner_texts() == ["Findings", "Diff", "Critique", "Transcript"]
        assert not page.is_visible("#iteration-2")


def test_the_policy_stops_a_script_even_if_one_got_in(unresolved, browser, tmp_path):
    planted = "<script>document.title = 'ran'</script></body>"
    html = report_of(unresolved).read_text("utf-8").replace("</body>", planted)
    (report := tmp_path / "planted.html").write_text(html, "utf-8")
    with browser.new_page() as page:
        page.goto(report.as_uri())
        assert page.title().startswith("Unresolved: ")


def test_fifty_iterations_render_little_at_first(long_report, opened):
    with opened(long_report, viewport={"width": 360, "height": 740}) as page:
        assert page.locator("details.iteration").count() == 50
        assert page.locator("details.iteration[open]").count() == 0
        assert page.evaluate(f"{RENDERED}.length") < 2_500
        assert page.evaluate(f"{RENDERED}.filter(e => e.matches('img')).length") == 1
        assert len(page.inner_text("body")) < 15_000
        assert page.evaluate("document.querySelectorAll('*').length") < 40_000
        assert page.evaluate("document.documentElement.scrollWidth") == 360
