"""What a GPU fuses around convolutions or runs side by side, in whole models against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node as node

from package_support import gpu_or_standin
from support import port

GPU = ("--device", "cuda", "--precision", "fp16")


@pytest.fixture(autouse=True)
def gpu():
    with gpu_or_standin():
        yield


class Layers:
    def __init__(self):
        self.nodes, self.weights = [], {}

    def add(self, op, *inputs, **attributes):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, values):
        self.weights[name := f"w{len(self.weights)}"] = np.float32(values)
        return name

    def noise(self, *shape):
        return self.constant(
            np.random.default_rng(len(self.weights)).normal(0, np.prod(shape[1:]) ** -0.5, shape)
        )

    def conv(self, x, channels, filters, size=1, stride=1, groups=1):
        weights = self.noise(filters, channels // groups, size, size)
        return self.add(
            "Conv", x, weights, self.noise(filters), pads=[size // 2] * 4, strides=[stride] * 2, group=groups
        )

    def save(self, camshaft, shape, *outputs):
        return camshaft.model(
            self.nodes, [port("x", shape)], [port(name, [None] * 4) for name in outputs], self.weights
        )


def hourglass(camshaft, shape):
    """An inverted residual block on the way down, and both kinds of upsampling on the way back."""
    net = Layers()
    large = net.add("Relu", net.conv("x", 8, 8))
    wide = net.add("Relu", net.conv(net.add("Relu", net.conv(large, 8, 64)), 64, 64, 3, stride=2, groups=64))
    small = net.conv(wide, 64, 16)
    spread = net.add("Relu", net.add("ConvTranspose", small, net.noise(16, 64, 2, 2), strides=[2, 2]))
    repeated = net.add(
        "Resize",
        small,
        "",
        net.constant([1, 1, 2, 2]),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    joined = net.add("Relu", net.conv(net.add("Concat", repeated, spread, axis=1), 80, 64))
    normalised = net.add("Relu", net.add("Mul", joined, net.noise(64, 1, 1)))
    ends = net.conv(normalised, 64, 8), net.conv(joined, 64, 8, 3)
    return net.save(camshaft, shape, net.add("Add", *ends))


def assert_agrees(camshaft, model, shape, *options):
    x = np.random.default_rng(0).normal(0, 1, shape).astype(np.float32)
    got = camshaft.run(model, *options, "--input", camshaft.save("x.npy", x))
    peer = onnxruntime.InferenceSession(camshaft.folder / "model.onnx", providers=["CPUExecutionProvider"])
    for ours, theirs in zip(got, peer.run(None, {"x": x}), strict=True):
        assert ours.shape == theirs.shape
        assert np.abs(ours - theirs).max() < 5e-3 * np.abs(theirs).max()


def overlapping_upsampling(camshaft, shape):
    """Its window reaches across the edges of tiles."""
    net = Layers()
    small = net.add("Relu", net.conv("x", 8, 16))
    large = net.add("ConvTranspose", small, net.noise(16, 32, 6, 6), strides=[3, 3])
    return net.save(camshaft, shape, net.conv(net.add("Relu", large), 32, 3, stride=2))


@pytest.mark.parametrize(
    ("network", "shape", "steps"),
    [
        (hourglass, [1, 8, 136, 132], ["Map", "Conv", "ConvPair", *["Conv"] * 6]),
        (overlapping_upsampling, [1, 8, 90, 94], ["Map", *["Conv"] * 3]),
    ],
)
def test_convolutions_need_no_step_between_them_whole_or_in_tiles(camshaft, network, shape, steps):
    model = network(camshaft, shape)
    whole = camshaft.json("inspect", model, *GPU)
    assert [step["operation"] for step in whole["steps"]] == steps
    assert_agrees(camshaft, model, shape, *GPU)

    memory = whole["memory"]
    budget = ("--memory", memory["total"] - memory["workspace"] - memory["activations"] * 3 // 4)
    assert camshaft.json("inspect", model, *GPU, *budget)["memory"]["tiling"]
    assert_agrees(camshaft, model, shape, *GPU, *budget)


def test_branches_take_memory_of_their_own_unless_there_is_a_budget(camshaft):
    net = Layers()
    trunk = net.conv("x", 8, 16)
    ends = []
    for stride in (1, 2, 1):
        ends.append(net.add("MaxPool", trunk, kernel_shape=[len(ends) + 1] * 2, strides=[stride] * 2))
        for _ in range(4):
            ends[-1] = net.add("Tanh", net.conv(ends[-1], 16, 16))
    model = net.save(camshaft, ["n", 8, 20, 20], *ends)
    assert (
        camshaft.json("inspect", model, *GPU, "--memory", "1GiB", "--shape", "1..2..9x8x20x20")["memory"][
            "workspace"
        ]
        == 0
    )
    camshaft("build", model, *GPU, "-o", "model.engine")
    assert camshaft.json("inspect", "model.engine")["memory"]["workspace"] > 0
    for batch in (1, 5):
        assert_agrees(camshaft, "model.engine", [batch, 8, 20, 20])
