"""The site in headless Chromium, on an invented history."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.nights import build, night
from support.project import Project

pytestmark = pytest.mark.heavy

MARKUP = "</pre></script><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
PAGES = ["index.html", "bugs.html", "builds.html", "data.html", "repros/odd.html", f"builds/{build('3.2').id}.html"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("browser"))
    night(project, 2, {"fla/kkt": "xfail", "fla/kkt::eager": "pass", "mamba/norm": "xfail"})
    night(project, 1, {"fla/kkt": "xfail", "fla/kkt::eager": "pass", "mamba/norm": "fixed"}, build("3.2"))
    night(project, 1, {"odd": "fail"}, build("3.2"), title=MARKUP, log=MARKUP * 3, url="javascript:alert(1)")
    night(project, 1, {"fla/kkt": "pass", "mamba/norm": "xfail"}, build(vendor="nvidia", mode="compile"), stack="sm61")
    night(project, 1, {"fla/kkt": "pass", "mamba/norm": "pass"}, build(vendor="cpu", mode="interpret"), stack="cpu")
    assert project.kernrepro("dashboard").returncode == 0
    return project.path / "site"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(120_000)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    yield page
    page.close()
    assert not complaints


@pytest.fixture
def served(site):
    """The site below a path, as GitHub Pages has it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/site"
        server.shutdown()


def visible(tab, selector):
    return [text.split("\n")[0].strip() for text in tab.locator(f"{selector} >> visible=true").all_inner_texts()]


def test_pages_ask_for_nothing_outside_run_no_markup_and_fit_a_phone(tab, site, served):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_viewport_size({"width": 360, "height": 740})
    for page in PAGES:
        tab.goto(f"{served}/{page}")
        assert tab.title().endswith("kernrepro")
        assert tab.locator("img[src=x], main script, a[href^=javascript]").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, page
    assert requests and all(url.startswith(f"{served}/") for url in requests)
    tab.goto(f"{served}/repros/odd.html")
    assert tab.inner_text("h1") == MARKUP and MARKUP in tab.inner_text(".lines")


def test_the_first_screen_has_the_changes_and_then_the_grid_by_mode(tab, site):
    tab.goto(f"{site.as_uri()}/index.html")
    assert visible(tab, ".news .chip") == ["fail", "fixed"]
    assert visible(tab, ".modes th") == ["Hardware", "Compile-only", "Interpreter"]
    assert visible(tab, ".stacks th") == ["Reproducer", "gpu", "sm61", "cpu"]
    assert tab.locator(".news").bounding_box()["y"] < tab.locator("#grid tbody").first.bounding_box()["y"] < 720
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))"
    assert tab.evaluate(brightness) > 200
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(brightness) < 50


def test_filters_live_in_the_url(tab, site):
    tab.goto(f"{site.as_uri()}/index.html")
    tab.select_option("[name=show]", "xfail")
    assert visible(tab, "tbody th") == ["mamba/norm", "fla/kkt"]
    tab.select_option("[name=mode]", "device")
    tab.check("[name=cases]")
    assert tab.url.endswith("index.html?show=xfail&mode=device&cases=1")
    tab.goto(tab.url)
    assert visible(tab, "tbody th") == ["fla/kkt", "default bug", "eager workaround"]
    assert visible(tab, ".modes th") == ["Hardware"]
    tab.goto(f"{site.as_uri()}/index.html?q=nothing+like+it&show=bogus")
    assert tab.is_visible("#nothing")


def test_the_keyboard_alone_gets_from_a_search_to_a_log(tab, site):
    tab.goto(f"{site.as_uri()}/index.html")
    tab.keyboard.type("/MAMBA")
    assert visible(tab, "tbody th") == ["mamba/norm"]
    for key in ["Tab"] * 9 + ["ArrowRight"] * 2:
        tab.keyboard.press(key)
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    assert tab.url.endswith("repros/mamba--norm.html#default@sm61")
    assert visible(tab, ":target .lines") == ["LLVM ERROR: boom"]
    tab.click(".grid .interpret .chip")  # a clean result, which is folded away
    tab.wait_for_selector('[id="default@cpu"] .facts')
