"""The page of `inspect --html`, and the dataflow that it shows."""

import json
import re
from html.parser import HTMLParser

import onnx
import pytest
from onnx.helper import make_node as node

from flow_cases import CASES, branches, loop, model_of, squeeze_if_one
from package_support import ON_STANDIN
from support import DIGITS, assert_mentions, port, random_array

CPU = ("--device", "cpu", "--threads", 1)
AWKWARD = (
    "</script><img src=x onerror=alert(1)><!--<script>\"'\\&amp;@REPORT@\u2028\0\U0001f600 \ufffd.\ufffd"
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="ascii"))
        (report,) = (text for attributes, text in self.texts if attributes.get("id") == "report")
        self.report = json.loads(report)
        self.flow = self.report["dataflow"]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.append((self.tags[-1][1], data))

    def step_of(self, name):
        (number,) = (k for k, step in enumerate(self.report["steps"]) if name in step["nodes"])
        return number

    def names(self, sources):
        """A step goes by its first node."""
        steps = {self.report["steps"][k]["nodes"][0] for k in sources["steps"]}
        return steps | {self.report["inputs"][k]["name"] for k in sources["inputs"]}

    def sources_of(self, name):
        return self.names(self.flow["steps"][self.step_of(name)]["sources"])

    def upstream_of(self, sources):
        """The model's inputs that reach these sources."""
        seen, inputs, pending = set(), set(), [sources]
        while pending:
            sources = pending.pop()
            inputs |= {self.report["inputs"][k]["name"] for k in sources["inputs"]}
            pending += [self.flow["steps"][k]["sources"] for k in set(sources["steps"]) - seen]
            seen |= set(sources["steps"])
        return inputs

    def groups(self):
        """The kind of each, and the first node of each of its steps."""
        return [
            (
                group["kind"],
                self.names({"steps": range(group["first_step"], group["last_step"] + 1), "inputs": []}),
            )
            for group in self.flow["groups"]
        ]


def page_of(camshaft, model, *options):
    camshaft("inspect", model, "--html", "page.html", *options)
    page = Page(camshaft.folder / "page.html")
    live = [step["live_bytes"] for step in page.flow["steps"]]
    assert len(live) == len(page.report["steps"])
    assert max(live, default=0) == page.report["memory"]["peak_live"]
    for k, total in enumerate(live):
        alive = (room for room in page.flow["allocations"] if room["first_step"] <= k <= room["last_step"])
        assert sum(room["bytes"] for room in alive) == total
    return page


def saved(camshaft, model):
    """Names each node after its first output."""

    def name_nodes(graph):
        for one in graph.node:
            one.name = one.output[0]
            for attribute in one.attribute:
                name_nodes(attribute.g)

    name_nodes(model.graph)
    onnx.save(model, camshaft.folder / "model.onnx")
    return "model.onnx"


def convolution(source, name, weights="w"):
    return node("Conv", [source, weights], [name], name, pads=[1] * 4)


def test_the_page_needs_nothing_else_and_agrees_with_the_json(camshaft):
    report = camshaft.json("inspect", DIGITS / "model.onnx", *CPU, "--html", "page.html")
    page = Page(camshaft.folder / "page.html")
    assert not [tag for tag, attributes in page.tags if {"src", "href"} & set(attributes)]
    code = "".join(text for _, text in page.texts)
    assert_mentions(code, "new Page(", "--fp16:")
    assert not re.search(r"https?:|url\(|innerHTML|outerHTML|insertAdjacentHTML|document\.write", code)
    for key in ("nodes", "tactic", "precision", "passed_over", "ms"):
        assert [step[key] for step in page.report["steps"]] == [step[key] for step in report["steps"]]
    assert all(step["ms"] > 0 and step["floor_ms"] is None for step in page.report["steps"])
    (notice,) = page.report["notices"]
    assert "no floors" in notice
    assert page.report["model"] == "digits/model.onnx"


def model_with_awkward_names(camshaft):
    """A node, an input, an axis and some metadata have `AWKWARD` for a name, in invalid UTF-8."""
    name = AWKWARD.replace("\ufffd.\ufffd", "BAD")
    model = onnx.load(
        camshaft.model([node("Relu", [name], ["y"], name)], [port(name, [name])], [port("y", [name])])
    )
    model.metadata_props.add(key=name, value=name)
    (camshaft.folder / "<b>.onnx").write_bytes(model.SerializeToString().replace(b"BAD", b"\xff.\xc3"))
    return "<b>.onnx"


def test_names_stay_text(camshaft):
    plain = page_of(camshaft, camshaft.identity([2]), *CPU)
    page = page_of(camshaft, model_with_awkward_names(camshaft), *CPU)
    assert page.tags == plain.tags
    assert page.report["steps"][0]["nodes"] == [AWKWARD]
    assert (page.report["inputs"][0]["name"], page.report["metadata"]) == (AWKWARD, {AWKWARD: AWKWARD})
    assert page.report["model"] == "<b>.onnx"


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_step_reads_only_its_own_part_of_a_joined_tensor(camshaft, axis):
    shape = [2, 16, 8, 8]
    joined = [2 * size if k == axis else size for k, size in enumerate(shape)]
    nodes = [
        convolution("x", "a"),
        convolution("a", "b"),
        convolution("b", "c"),
        node("Concat", ["a", "b"], ["both"], "join", axis=axis),
        convolution("both", "d", "all"),
    ]
    weights = {"w": random_array((16, 16, 3, 3)), "all": random_array((16, joined[1], 3, 3))}
    outputs = [port("c", shape), port("d", [joined[0], 16, *joined[2:]])]
    page = page_of(camshaft, camshaft.model(nodes, [port("x", shape)], outputs, weights), *CPU)
    assert page.flow["steps"][page.step_of("a")]["allocation"] is not None
    assert len({page.flow["steps"][page.step_of(name)]["allocation"] for name in "ab"}) == 1
    assert [page.sources_of(name) for name in "bcd"] == [{"a"}, {"b"}, {"a", "b"}]
    assert [page.upstream_of(sources) for sources in page.flow["outputs"]] == [{"x"}, {"x"}]


def test_a_step_that_writes_over_its_input_hides_the_step_before(camshaft):
    model = model_of(
        "(float[16, 16] x) => (float[16, 16] b, float[16, 16] d)",
        "a = MatMul(x, x)  b = MatMul(a, x)  c = Sin(a)  d = MatMul(c, c)",
    )
    page = page_of(camshaft, saved(camshaft, model), *CPU)
    assert [room["bytes"] for room in page.flow["allocations"]] == [4 * 16 * 16]
    assert [page.sources_of(name) for name in "abcd"] == [{"x"}, {"a", "x"}, {"a"}, {"c"}]


def test_edges_cross_the_parts_of_a_tiled_plan(camshaft):
    nodes = [
        convolution("x", "a", "widen"),
        convolution("a", "b", "narrow"),
        node("GlobalAveragePool", ["b"], ["mean"], "mean"),
        node("Sub", ["b", "mean"], ["centred"], "centred"),
        convolution("centred", "c", "widen"),
        convolution("c", "y", "narrow"),
    ]
    weights = {"widen": random_array((32, 2, 3, 3)), "narrow": random_array((2, 32, 3, 3))}
    model = camshaft.model(nodes, [port("x", [1, 2, 61, 67])], [port("y", [1, 2, 61, 67])], weights)
    page = page_of(camshaft, model, *CPU, "--memory", "300KiB")
    regions = page.report["memory"]["tiling"]
    assert [group["detail"] for group in page.flow["groups"]] == [
        f"{region['tiles']} times {region['split']}" for region in regions
    ]
    assert len(regions) > 1
    assert [page.sources_of(name) for name in ("a", "b", "mean", "c")] == [{"x"}, {"a"}, {"b"}, {"mean"}]
    assert page.upstream_of(page.flow["outputs"][0]) == {"x"}


def test_edges_follow_branches_and_loops(camshaft):
    body = loop("float[4, 4] last", "float[4, 4] next", "turned = Cos(last)  next = MatMul(turned, turned)")
    model = model_of(
        "(float[4, 4] x, float[1] z, int64 n) => (float[4, 4] y)",
        f"""first = Exp(x)  go = Greater(z, nought)
        picked = If(go) {branches("t = Sin(first)", "e = Neg(x)")}
        y = Loop(n, , picked) {body}""",
    )
    page = page_of(camshaft, saved(camshaft, model), *CPU)
    assert page.groups() == [("then", {"picked/t"}), ("else", {"picked/e"}), ("loop", {"y/turned", "y/next"})]
    assert (page.sources_of("picked/t"), page.sources_of("picked/e")) == ({"first"}, {"x"})
    carried = {"picked/t", "picked/e", "y/next"}
    assert page.sources_of("y/turned") == page.names(page.flow["outputs"][0]) == carried
    assert [k for k, step in enumerate(page.flow["steps"]) if step["is_read_by_host"]] == [page.step_of("go")]


def test_each_variant_reads_what_came_before_it(camshaft):
    model = model_of(
        "(float[n, 3] x) => (float[] y)", f"h = Exp(x) {squeeze_if_one('h', 's', 0)} y = Softmax(s)"
    )
    page = page_of(camshaft, saved(camshaft, model), *CPU)
    variants = [group for group in page.flow["groups"] if group["kind"] == "variant"]
    assert page.flow["outputs"][0]["steps"] == [group["last_step"] for group in variants]
    assert [page.upstream_of(page.flow["steps"][group["first_step"]]["sources"]) for group in variants] == [
        {"x"}
    ] * 2


def test_every_step_of_a_host_program_leads_somewhere(camshaft):
    for name, case in CASES.items():
        onnx.save(case.model, camshaft.folder / "model.onnx")
        page = page_of(camshaft, "model.onnx", *CPU)
        readers = [step["sources"] for step in page.flow["steps"]] + page.flow["outputs"]
        read = {k for sources in readers for k in sources["steps"]}
        assert all(k in read or step["is_read_by_host"] for k, step in enumerate(page.flow["steps"])), name


def test_a_stored_gpu_plan_keeps_its_dataflow_and_has_floors(camshaft, monkeypatch):
    for name, library in ON_STANDIN.items():
        monkeypatch.setenv(name, library)
    monkeypatch.setenv("CAMSHAFT_CANDIDATES", "0")
    model = saved(
        camshaft, model_of("(float[8, 8] x) => (float[8, 8] y)", "a = MatMul(x, x)  y = MatMul(a, a)")
    )
    camshaft("build", model, "-o", "e", "--device", "cuda", "--kernels", "plain")
    assert "planning again" not in camshaft("inspect", "e").stderr
    page = page_of(camshaft, "e")
    assert page.sources_of("y") == {"a"}
    assert page.report["notices"] == []
    assert all(step["floor_ms"] > 0 for step in page.report["steps"])


def test_a_preview_says_that_it_has_no_times(camshaft, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_NVRTC", ON_STANDIN["CAMSHAFT_NVRTC"])
    page = page_of(camshaft, camshaft.identity([8]), "--architecture", "sm_87")
    assert_mentions(page.report["notices"][0], "no times", "sm_87")
    assert [step["ms"] for step in page.report["steps"]] == [None]
    assert page.upstream_of(page.flow["outputs"][0]) == {"x"}


def test_a_bad_path_is_refused_and_a_failure_leaves_the_old_page(camshaft):
    model = camshaft.identity([2])
    content = model.read_bytes()
    assert_mentions(camshaft.error("inspect", model, "--html", model), "the model itself", "model.html")
    assert model.read_bytes() == content
    assert_mentions(camshaft.error("inspect", model, "--html", "."), "folder", "model.html")
    assert_mentions(camshaft.error("inspect", model, "--html", "/dev/full"), "/dev/full", "space")
    (camshaft.folder / "page.html").write_text("old")
    camshaft.error("inspect", "missing.onnx", "--html", "page.html")
    assert (camshaft.folder / "page.html").read_text() == "old"
