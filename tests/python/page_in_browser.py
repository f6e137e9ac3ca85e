"""The page of `inspect --html` in Chromium: make page-test."""

import html
import json
import re
import subprocess

import pytest

from flow_cases import CASES, model_of
from package_support import ON_STANDIN
from support import DIGITS, assert_mentions, port
from test_page import AWKWARD, CPU, Page, model_with_awkward_names, saved

# It chooses every item and order, so that any error in the page's script reaches the console.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((found) => found.textContent);
for (const item of page.run.items) { page.choose(item); page.timeline.draw(); page.table.draw(); }
for (const order of all("#orders button").reverse()) order.click();
function search(words) {
  all("#search")[0].value = words;
  all("#search")[0].dispatchEvent(new Event("input"));
}
(async () => { %s })().then((answer) => (document.body.dataset.answer = JSON.stringify(answer)));
</script>"""


def browse(camshaft, script, *arguments):
    """What `script` returns in the page for these arguments."""
    camshaft("inspect", *arguments, "--html", "page.html")
    probed = camshaft.folder / "probed.html"
    probed.write_text((camshaft.folder / "page.html").read_text() + PROBE % script)
    # Chromium's sandbox does not start as root, or in most containers.
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--enable-logging=stderr"]
    options += ["--window-size=1400,1000", f"--user-data-dir={camshaft.folder / 'profile'}"]
    options += ["--virtual-time-budget=2000"]  # Timers fire at once.
    done = subprocess.run(
        ["chromium", *options, "--dump-dom", probed.as_uri()],
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert not [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    return json.loads(html.unescape(re.search(r'<body data-answer="([^"]*)"', done.stdout)[1]))


def test_a_search_finds_a_node_and_its_row_shows_the_details(camshaft):
    steps = camshaft.json("inspect", DIGITS / "model.onnx", *CPU)["steps"]
    wanted = steps[1]["nodes"][-1]
    script = f"""search({json.dumps(wanted.upper())}); all("#rows .row")[0].click();
        await new Promise((go) => setTimeout(go, 1000));
        return [texts("#rows .number"), texts("#details")[0], location.hash];"""
    numbers, details, anchor = browse(camshaft, script, DIGITS / "model.onnx", *CPU)
    assert (numbers, anchor) == (["1"], "#step-1")
    reasons = [other["reason"] for other in steps[1]["passed_over"]]
    assert_mentions(details, *steps[1]["nodes"], steps[1]["tactic"], *reasons, "step 0", "step 2")


def test_names_are_shown_as_text(camshaft):
    script = """page.choose(page.run.steps[0]);
        return [texts("#details .mono"), texts("h1"), all("img").length];"""
    shown = browse(camshaft, script, model_with_awkward_names(camshaft), *CPU)
    assert shown == [[AWKWARD.replace("\0", r"\u{0}")], ["<b>.onnx"], 0]


@pytest.mark.parametrize(
    ("options", "orders"),
    [
        (["--device", "cuda"], ["In order", "Slowest", "Most above floor", "Most memory"]),
        (["--architecture", "sm_87"], ["In order", "Most memory"]),
    ],
)
def test_only_what_is_known_is_offered(camshaft, monkeypatch, options, orders):
    for name, library in ON_STANDIN.items():
        monkeypatch.setenv(name, library)
    assert browse(camshaft, 'return texts("#orders button");', camshaft.identity([8]), *options) == orders


def test_no_edge_of_a_host_program_runs_through_a_step(camshaft):
    script = """return [page.layout.edges.length, page.layout.edges.filter(({ from, to, lane }) =>
        page.run.items.slice(from.place + 1, to.place).some((item) => item.lane === lane)).length];"""
    model = max((case.model for case in CASES.values()), key=lambda model: model.ByteSize())
    edges, obstructed = browse(camshaft, script, saved(camshaft, model), *CPU)
    assert Page(camshaft.folder / "page.html").flow["groups"]
    assert edges > 3
    assert obstructed == 0


def test_only_the_rows_in_sight_exist(camshaft):
    nodes = " ".join(f"x{k + 1} = MatMul(x{k}, x0)" for k in range(300))
    model = saved(camshaft, model_of("(float[2, 2] x0) => (float[2, 2] x300)", nodes))
    numbers = browse(camshaft, 'return texts("#rows .number");', model, *CPU)
    assert "299" in numbers
    assert len(numbers) < 40


def test_a_model_of_no_steps_has_a_page(camshaft):
    model = camshaft.model([], [port("x", [0])], [port("x", [0])])
    assert browse(camshaft, 'return texts("#totals dd")[0];', model, *CPU) == "0 steps"
