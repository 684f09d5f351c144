"""Both pages, from a file and from the server, in a Chromium that can reach nothing else."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from gridcls.labeling.review.nearest import nearest_labelled
from gridcls.reports.pages import files
from gridcls.reports.pages.period import PeriodFilter
from tests.incidents.made import dip, open_hub, take
from tests.reports.pages.markup import AREA, CLASS, NOTE, SOURCE, WHO

FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens an address. Anything on the console, or any request for elsewhere, fails the test."""
    context, complaints = browser.new_context(viewport={"width": 1100, "height": 900}), []
    context.set_default_timeout(60_000)

    def go(address):
        from_file = address.startswith("file:")
        context.set_offline(from_file)
        own = address if from_file else re.match("http://[^/]+/", address)[0]
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(address)
        return page

    yield go
    context.close()
    assert complaints == []


def written(site, name, *options):
    site("report", name, *options)
    return (site.folder / name).as_uri()


def zoom_in(page, plot):
    area = plot.locator(".nsewdrag").first
    area.scroll_into_view_if_needed()
    box, span = area.bounding_box(), "plot => plot.layout.xaxis.range[1] - plot.layout.xaxis.range[0]"
    before = plot.evaluate(span)
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 52, steps=3)
    page.mouse.up()
    page.wait_for_function(
        f"([plot, most]) => ({span})(plot) < most", arg=[plot.element_handle(), before / 2]
    )
    assert plot.evaluate(span) == pytest.approx(before / 4, rel=0.05)


def hover_text(plot, trace, point):
    """Of the point as Plotly draws it."""
    plot.evaluate("(plot, at) => Plotly.Fx.hover(plot, [at])", {"curveNumber": trace, "pointNumber": point})
    expect(plot.locator(".hovertext")).to_have_count(1)
    return plot.locator(".hovertext").text_content()


def check_the_deep_dip(page):
    article = page.locator("article:visible")
    expect(article.locator("h1")).to_have_text(re.compile(f"critical .* at {re.escape(SOURCE)}$"))
    text = article.inner_text()
    assert all(part in text for part in ("2026-03-01 02:00:10.000 CST", "0.40 pu", "200 ms", AREA, WHO, NOTE))
    assert article.locator(".sources .name").all_inner_texts() == [SOURCE, "elm", "oak"]
    expect(article.locator(".examples b").first).to_have_text(CLASS)
    overlay = article.locator(".overlay")
    expect(overlay.locator(".legendtext")).to_have_text([SOURCE, "elm", "oak"])
    lowest = overlay.evaluate(
        "plot => plot.calcdata.slice(0, 3).map(line => Math.min(...line.map(p => p.y)))"
    )
    assert lowest == pytest.approx([0.8, 0.6, 0.4], abs=0.005)
    assert SOURCE in hover_text(overlay, 2, 120)
    zoom_in(page, overlay)
    assert page.locator("img, u, s, i:not(.key)").count() == 0 and page.title() != "run"


@pytest.mark.parametrize("origin", ["file", "server"])
def test_a_period_is_filtered_and_leads_to_an_incident(site, server, visit, origin):
    page = visit(written(site, "period.html") if origin == "file" else f"{server}/night/shift/")
    expect(page.locator("h1:visible")).to_have_text("4 incidents, 1 critical")
    # The second dip at oak and at the first source each come over a minute after the first.
    assert page.locator("#quality .tile b").all_inner_texts() == ["5", "2", "1", "3", "2", "1"]
    assert SOURCE in hover_text(page.locator(".itic"), 3, 0) + hover_text(page.locator(".itic"), 3, 1)
    assert page.locator(".availability td.number").first.inner_text() == "100.00 %"
    rows = page.locator(".incidents tbody tr:visible")
    expect(rows).to_have_count(4)
    page.get_by_label("Filter this list").fill("critical <I>tree")
    expect(rows).to_have_count(1)
    if origin == "server":
        page.get_by_label("Source", exact=True).fill(SOURCE)
        page.get_by_label("Until").fill("2026-03-01 02:01")
        page.get_by_role("button", name="Show").click()
        expect(page.locator("h1")).to_have_text("1 incident, 1 critical")
        expect(page.get_by_label("Source", exact=True)).to_have_value(SOURCE)
    rows.get_by_role("link").click()
    check_the_deep_dip(page)
    page.get_by_role("link", name="Back to the period" if origin == "file" else "All incidents").click()
    expect(page.locator("h1:visible")).to_have_text("4 incidents, 1 critical")


def test_an_incidents_file_fits_a_phone_and_a_sheet_of_paper(site, visit):
    page = visit(written(site, "incident.html", "--incident", site.incidents[0].id[:8]))
    check_the_deep_dip(page)
    page.get_by_role("link", name="Provenance").click()
    expect(page.locator("#provenance")).to_be_in_viewport()
    width = "document.querySelector('.overlay svg').getBoundingClientRect().width"
    page.evaluate(f"addEventListener('beforeprint', () => {{ window.printed = {width} }})")
    assert page.pdf(format="A4").startswith(b"%PDF") and page.evaluate("printed") <= 703  # 186 mm
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function(f"() => {width} < 360 && document.documentElement.scrollWidth <= 360")


def test_a_class_stays_text_on_the_timeline_whose_marks_are_links(tmp_path, visit):
    hub = open_hub(tmp_path)
    take(hub, dip("elm", 0, 0.4, called=(CLASS, 0.9)), dip("elm", 500))
    (tmp_path / "page.html").write_text(
        files.period_file(hub.store, PeriodFilter(), nearest_labelled), "utf-8"
    )
    page = visit((tmp_path / "page.html").as_uri())
    timeline = page.locator(".timeline")
    expect(timeline.locator(".ytick")).to_have_text([CLASS, "sag"])
    box = timeline.locator(".scatterlayer .point").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(timeline.locator(".hovertext")).to_contain_text(CLASS)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("h1:visible")).to_have_text(f"critical {CLASS} at elm")
