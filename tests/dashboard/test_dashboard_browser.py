"""The site in headless Chromium, on `recorded/` and on invented histories."""

import random
import shutil
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

import pytest

from pytest_kernrepro.history import compare, export, folder, inventory
from pytest_kernrepro.history.inventory import Inventory, Variant
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import KernreproError
from support.nights import build, header, night
from support.project import Project

pytestmark = pytest.mark.heavy

MARKUP = "</pre></script><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
PHONE, LAPTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 720}
ROWS = "#grid tbody tr:first-child th > a"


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
def crowded(tmp_path_factory):
    """Thirty stacks, every kind of page, and markup wherever results can hold text."""
    project = Project(tmp_path_factory.mktemp("crowded"))
    verdicts = ["xfail", "pass", "fail", "flaky", "error", "fixed", "regressed", "changed", "skip"]
    for number in range(30):
        on = build(f"3.{number}", ["nvidia", "amd", "metax"][number % 3], ["device", "compile"][number % 2])
        cases = {f"bug{n}": verdicts[(number + n) % 9] for n in range(25)}
        night(project, 2, {**cases, "bug0::eager": "pass"}, on, stack=f"a-long-stack-name-{number}")
    odd, test = build(MARKUP, MARKUP, device=MARKUP), f"ops/test_a::test_x[{MARKUP}]"
    fields = {test: {"bug": "1", "bug_title": MARKUP, "bug_url": MARKUP}}
    night(project, 1, {MARKUP: "fail", test: "xfail"}, odd, stack=MARKUP, title=MARKUP, log=MARKUP, fields=fields)
    night(project, 1, {"theirs": "skip"}, odd, stack=MARKUP, header=header('when = { vendor = "spacemit" }'))
    writer = RunWriter(project.path / "results")
    variants = (Variant(MARKUP, "fails", error=MARKUP), Variant("scan", "compiles", 4, 3, 1024, 32, 2))
    inventory.write(writer, Inventory(MARKUP, odd.id, variants, (MARKUP,), gaps=(MARKUP,)), odd)
    writer.close(False, finished=True)
    assert project.kernrepro("dashboard").returncode == 0
    return project.path / "site"


@pytest.fixture(scope="module")
def recorded(root, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    shutil.copytree(root / "recorded", project.path / "results")
    assert project.kernrepro("dashboard").returncode == 0
    return project.path / "site"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def axe(tmp_path_factory):
    npm, place = shutil.which("npm") or pytest.skip("npm is not installed"), tmp_path_factory.mktemp("axe")
    subprocess.run([npm, "pack", "--silent", "axe-core@4.14.1"], cwd=place, check=True)
    with tarfile.open(next(place.glob("*.tgz"))) as package:
        return package.extractfile("package/axe.min.js").read().decode()


@pytest.fixture
def tab(browser):
    page = browser.new_page(viewport=LAPTOP)
    page.set_default_timeout(60_000)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    yield page
    page.close()
    assert not complaints


@pytest.fixture
def served(crowded):
    """The site below a path, as GitHub Pages has it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=crowded.parent)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/site"
        server.shutdown()


def visible(tab, selector):
    return [text.split("\n")[0].strip() for text in tab.locator(f"{selector} >> visible=true").all_inner_texts()]


def every_kind_of_page(crowded):
    """The pages at the top, those that hold markup, and one more from each folder."""
    named = {f"{path.parent.name}/{path.name}" for path in crowded.glob("*/_*.html")} | {"repros/ops--test_a.html"}
    firsts = {f"{name}/{max(crowded.glob(f'{name}/*.html')).name}" for name in ("bugs", "builds", "kernels", "vendors")}
    tops = [path.name for path in crowded.glob("*.html")]
    queries = ["index.html?q=onerror&cases=1", "compare.html?a=a-long-stack-name-0&b=a-long-stack-name-1"]
    return [*tops, *sorted(named | firsts), "repros/bug0.html", "repros/theirs.html", *queries, "zh/repros/bug0.html"]


def test_pages_ask_for_nothing_outside_run_no_markup_and_never_scroll_sideways(tab, crowded, served):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    overflowing = """() => [...document.querySelectorAll("main :is(.chip, .state, td, a)")]
        .filter((each) => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth).length"""
    for size in (PHONE, LAPTOP):
        tab.set_viewport_size(size)
        for page in every_kind_of_page(crowded):
            tab.goto(f"{served}/{page}")
            assert tab.title().endswith("kernrepro")
            assert tab.locator("img[src=x], main script, a[href^=javascript]").count() == 0
            assert (tab.evaluate("document.documentElement.scrollWidth"), tab.evaluate(overflowing)) == (
                size["width"],
                0,
            ), page
        tab.goto(f"{served}/index.html")
        failures = "#grid tbody tr:not(.case) .fail"
        assert tab.locator(f"{failures} >> visible=true").count() == tab.locator(failures).count() > 70
    assert requests and all(url.startswith(f"{served}/") for url in requests)
    tab.goto(f"{served}/index.html?q=onerror")
    assert MARKUP in visible(tab, "#elsewhere a")
    tab.click(f"{ROWS} >> visible=true")
    assert tab.inner_text("h1") == MARKUP and MARKUP in tab.inner_text(".lines")


@pytest.mark.parametrize(("scheme", "size"), [("light", LAPTOP), ("dark", PHONE)])
def test_axe_finds_no_serious_fault(tab, crowded, axe, scheme, size):
    tab.set_viewport_size(size)
    tab.emulate_media(color_scheme=scheme)
    faults = []
    for page in every_kind_of_page(crowded):
        tab.goto(f"{crowded.as_uri()}/{page}")
        tab.evaluate("document.querySelectorAll('details').forEach((fold) => fold.open = true)")
        repeats = "#grid tbody:nth-of-type(n+4), .result:nth-of-type(n+10)"  # axe takes minutes over all of them
        tab.eval_on_selector_all(repeats, "(found) => found.forEach((each) => each.remove())")
        tab.evaluate(axe)
        found = tab.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
        faults += [
            (page, each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
        ]
    assert not faults, "\n".join(map(str, faults))


def test_the_first_screen_has_the_changes_and_then_the_grid_by_mode(tab, site):
    tab.goto(f"{site.as_uri()}/index.html")
    assert visible(tab, ".news .chip") == ["fail", "fixed"]
    assert visible(tab, ".modes th") == ["Hardware", "Compile-only", "Interpreter"]
    assert visible(tab, ".stacks th") == ["Bug", "gpu", "sm61", "cpu"]
    assert tab.locator(".news").bounding_box()["y"] < tab.locator("#grid tbody").first.bounding_box()["y"] < 720
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))"
    assert tab.evaluate(brightness) > 200
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(brightness) < 50


def test_filters_live_in_the_url(tab, site):
    tab.goto(f"{site.as_uri()}/index.html")
    tab.select_option("[name=show]", "xfail")
    assert visible(tab, ROWS) == ["mamba/norm", "fla/kkt"]
    tab.select_option("[name=mode]", "device")
    tab.check("[name=cases]")
    assert tab.url.endswith("index.html?show=xfail&mode=device&cases=1")
    tab.goto(tab.url)
    assert visible(tab, "tbody th") == ["fla/kkt", "default bug", "eager workaround"]
    assert visible(tab, ".modes th") == ["Hardware"]
    tab.click(".language")
    tab.wait_for_url("**/zh/index.html?show=xfail&mode=device&cases=1")
    assert visible(tab, "tbody th") == ["fla/kkt", "default 缺陷", "eager 规避方法"]


def test_the_verdict_filter_finds_a_single_case(tab, site):
    tab.goto(f"{site.as_uri()}/index.html?show=PASS&stack=GPU")
    assert visible(tab, "tbody th") == ["fla/kkt", "eager workaround"]


def test_a_filter_is_never_dropped_in_silence(tab, recorded):
    for value in ("metax", "MetaX&show=open", "沐曦"):
        tab.goto(f"{recorded.as_uri()}/index.html?vendor={value}")
        assert visible(tab, ".stacks th") == ["Bug", "MetaX"]
        assert tab.locator(f"{ROWS} >> visible=true").first.bounding_box()["y"] < LAPTOP["height"] / 2 + 100
        assert {"fla/kkt", "jax/zero_size_namedtuple"} < set(visible(tab, "tbody small.id"))
        assert "mamba/layer_norm" not in visible(tab, "tbody small.id")
    for query in ("vendor=nobody", "show=no]body", "mode=nobody", "stack=nobody", "state=nobody"):
        tab.goto(f"{recorded.as_uri()}/index.html?{query}")
        assert visible(tab, ROWS) == [] and f"“{query.partition('=')[2]}” is not a known value" in tab.inner_text(
            "#nothing"
        )
    tab.goto(f"{recorded.as_uri()}/index.html?q=nothing+like+it+anywhere")
    assert "Nothing matches." in tab.inner_text("#nothing")


def found_by(tab, query):
    tab.fill("[name=q]", query.replace("\n", " "))
    return visible(tab, "tbody small.id")


def test_search_finds_a_bug_by_card_kernel_url_and_error(tab, recorded):
    tab.goto(f"{recorded.as_uri()}/index.html")
    mamba = {"mamba/layer_norm", "mamba/selective_state_update"}
    for query in ("GTX 1080", "gtx1080", "pascal", "sm_61", "SM61"):
        assert mamba <= set(found_by(tab, query)[:5]) and "nvidia/cumsum_two_ctas" not in found_by(tab, query), query
    assert "nvidia/cumsum_two_ctas" in found_by(tab, "H100") and not mamba & set(found_by(tab, "H100"))
    assert "fla/kkt" in found_by(tab, "C500") and "amd/pipeline_four_stages" in found_by(tab, "MI300X")
    assert found_by(tab, "norm_rows") == ["mamba/layer_norm"]
    assert set(found_by(tab, "https://github.com/state-spaces/mamba/issues/173#issuecomment-1")) == mamba
    assert set(found_by(tab, "state-spaces/mamba#173")) == mamba
    assert found_by(tab, "https://github.com/state-spaces/mamba/issues/17") == found_by(tab, "mamba#17") == []
    assert "jax/rank7_multiply_reduce" in found_by(tab, "Segmentation fault (core dumped)")
    pasted = """
        ptxas /home/me/q8x1.ptx, line 4711; error   : Modifier '.evict_last' cannot be combined with modifier '.cg'
        File "/opt/conda/lib/python3.10/site-packages/triton/backends/nvidia/compiler.py", line 99, in make_cubin
    """
    assert found_by(tab, pasted) == ["nvidia/ptxas_cg_evict_last"]
    unrelated = 'Traceback (most recent call last): File "/x/train.py", line 3 RuntimeError: PassManager::run failed'
    assert found_by(tab, unrelated) == []


def test_search_finds_each_recorded_failure_from_its_whole_log(tab, recorded):
    history = folder.load(recorded.parent / "results")
    refs = (ref for id in {state.repro for state in history.states} for ref in history.refs_of(id))
    logs = {ref.state.repro: history.result(ref).observation.log for ref in refs if ref.state.verdict == "xfail"}
    tab.goto(f"{recorded.as_uri()}/index.html")
    moved = {id: log.replace("/tmp/", "/home/me/").replace("line ", "line 1") for id, log in logs.items()}
    assert len(logs) > 20 and [id for id, log in moved.items() if id not in found_by(tab, log)[:2]] == []


@pytest.mark.parametrize(
    ("log", "repro"),
    [
        ("metax_fla_kkt", "fla/kkt"),
        ("metax_jax_zero_size", "jax/zero_size_namedtuple"),
        ("nvidia_mamba_shfl", "mamba/layer_norm"),
        ("spacemit_smt_parallel", "spacemit/smt_parallel"),
    ],
)
def test_search_finds_a_founding_report_from_its_log(tab, recorded, samples, log, repro):
    tab.goto(f"{recorded.as_uri()}/index.html")
    found = found_by(tab, (samples / "logs" / f"{log}.log").read_text())
    assert repro in found[:2] and len(found) < 6
    tab.reload()
    assert visible(tab, "tbody small.id") == found


def test_back_restores_the_filters_and_the_place(tab, recorded):
    tab.goto(f"{recorded.as_uri()}/index.html")
    tab.select_option("[name=vendor]", "nvidia")
    tab.fill("[name=q]", "a")
    rows, link = visible(tab, ROWS), tab.locator(f"{ROWS} >> visible=true").last
    link.scroll_into_view_if_needed()
    top = tab.evaluate("scrollY")
    link.click()
    tab.wait_for_url("**/repros/*")
    tab.go_back()
    assert visible(tab, ROWS) == rows and tab.input_value("[name=q]") == "a"
    assert tab.evaluate("scrollY") == top > 500 and tab.inner_text(":focus") == rows[-1]


def test_the_keyboard_alone_gets_from_a_search_to_a_log(tab, site):
    tab.goto(f"{site.as_uri()}/index.html")
    tab.keyboard.type("/MAMBA")
    assert visible(tab, ROWS) == ["mamba/norm"]
    for key in ["Tab"] * 10 + ["ArrowRight"] * 2:
        tab.keyboard.press(key)
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/repros/mamba--norm.html#default@sm61")
    assert visible(tab, ":target .lines") == ["LLVM ERROR: boom"]
    tab.click(".grid .interpret .chip")  # a clean result, which is folded away
    tab.wait_for_selector('[id="default@cpu"] .facts')


def test_a_comparison_is_shared_by_its_url(tab, recorded):
    tab.goto(f"{recorded.as_uri()}/compare.html")
    tab.select_option("[name=a]", "sm61-triton2.3")
    tab.select_option("[name=b]", "sm61-triton3.0")
    assert tab.url.endswith("compare.html?a=sm61-triton2.3&b=sm61-triton3.0")
    tab.reload()
    assert "mamba/layer_norm::kernel" in tab.inner_text("#changes")
    assert "nvidia/loop_sum_unit_dim::default" in tab.inner_text("#only-b")
    tab.click("#swap")
    tab.wait_for_selector("text=B is worse.")
    tab.goto(f"{recorded.as_uri()}/compare.html?a=SM90&b=nowhere")
    assert "no single stack or build called “nowhere”" in tab.inner_text("#verdict")


def test_the_browser_compares_any_two_sides_as_diff_does(tab, project):
    chance = random.Random(18)
    outcomes = [
        "pass",
        "pass",
        "fixed",
        "xfail",
        "xfail SIGSEGV",
        "fail",
        "changed",
        "regressed",
        "flaky",
        "error",
        "skip",
    ]
    names = [f"bug{number}{case}" for number in range(25) for case in ("", "::eager")]
    for day in range(14):
        on = build(f"3.{day // 2}", mode=chance.choice(["compile"] * 3 + ["device"]), device=chance.choice("AAAB"))
        verdicts = {name: chance.choice(outcomes) for name in names if chance.random() < 0.8}
        fields = {name: {"declared_flaky": chance.random() < 0.5} for name, each in verdicts.items() if each == "flaky"}
        options = {"configs": chance.choice(["all", "all", "first"]), "edit": chance.choice(["", "", "2"])}
        night(
            project,
            15 - day,
            verdicts,
            on,
            stack=chance.choice("xy"),
            log=chance.choice("pq"),
            fields=fields,
            **options,
        )
    assert project.kernrepro("dashboard").returncode == 0
    history = folder.load(project.path / "results")
    tab.goto((project.path / "site/compare.html").as_uri())
    in_browser = """async (names) => {
        sideSelects.forEach((select, place) => chooseSide(select, names[place]));
        const sides = await Promise.all(sideSelects.map(loadSide));
        const found = compareSides(...sides, (id) => reproducers.get(id).workarounds);
        const named = (...lists) => lists.flat().map((each) => `${each.repro}::${each.name}${each.kind || ""}`).sort();
        return [found.compared, found.worse, found.sameMode, found.sameHardware, named(found.changes),
            named(found.unneeded), named(found.onlyA, found.onlyB, found.incomparable),
            found.components.map(([name]) => name)];
    }"""

    def named(*lists):
        return sorted(f"{each['repro']}::{each['case']}{each.get('kind', '')}" for one in lists for each in one)

    with_workarounds = 0
    for pair in permutations([*history.tracks, *{batch.build for batch in history.batches}], 2):
        try:
            [found] = (export.comparison(history, each) for each in compare.between(history, *pair))
        except KernreproError:
            assert tab.evaluate(in_browser, pair)[0] == 0
            continue
        assert tab.evaluate(in_browser, pair) == [
            *(found[key] for key in ("compared", "worse", "same_mode", "same_hardware")),
            *(named(found[key]) for key in ("changes", "unneeded_workarounds")),
            named(found["only_in_a"], found["only_in_b"], found["clean_only_in_b"]),
            [each["name"] for each in found["components"]],
        ], pair
        with_workarounds += bool(found["unneeded_workarounds"])
    assert with_workarounds > 10
