"""The operators of the com.microsoft domain, against ONNX Runtime, which defines them."""

from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest

from support import assert_mentions
from variants import MICROSOFT, Variants, check_against, peer_of

WIDTH, HEADS, HEAD = 16, 2, 8
SIZES = [
    {"batch": 3, "tokens": 5, "past": 2, "total": 7, "keys": 4, "twice": 6},
    {"batch": 1, "tokens": 1, "past": 6, "total": 7, "keys": 9, "twice": 2},
    {"batch": 2, "tokens": 3, "past": 0, "total": 3, "keys": 1, "twice": 4},
]


@pytest.fixture
def net():
    return Variants(MICROSOFT)


def test_activations(camshaft, net):
    x, bias = net.input("batch", "tokens", WIDTH), net.weights(WIDTH)
    net.out("Gelu", x)
    net.out("BiasGelu", x, bias)
    net.out("FastGelu", x)
    net.out("FastGelu", x, bias)
    net.out("QuickGelu", x)
    net.out("QuickGelu", x, alpha=1.0)
    net.check(camshaft, *SIZES)


def test_operators_that_only_its_gpu_back_ends_have(camshaft):
    net, twin = Variants(MICROSOFT), Variants(opset=20)
    for model in (net, twin):
        x, skip = model.input("batch", "tokens", WIDTH), model.input("batch", "tokens", WIDTH)
        bias, weights = model.weights(WIDTH), model.weights(WIDTH, WIDTH)
    net.out("BiasAdd", x, bias, skip)
    net.out("BiasSplitGelu", x, bias)
    net.out("GemmFastGelu", x, weights, bias)
    biased = twin.op("Add", x, bias)
    twin.out("Add", biased, skip)
    halves = [twin.op("Slice", biased, [start], [start + WIDTH // 2], [2]) for start in (0, WIDTH // 2)]
    twin.out("Mul", halves[0], twin.op("Gelu", halves[1]))
    twin.out("Gelu", twin.op("Add", twin.op("MatMul", x, weights), bias), approximate="tanh")
    net.check(camshaft, *SIZES, twin=twin)


def test_normalizations(camshaft):
    net = Variants(MICROSOFT, opset=11)  # Before ONNX had a LayerNormalization.
    x = net.input("batch", "tokens", WIDTH)
    gamma, beta, bias = (net.weights(WIDTH) for _ in range(3))
    for skip in (net.input(*axes, WIDTH) for axes in [("batch", "tokens"), (1, "tokens"), ("tokens",)]):
        net.out("SkipLayerNormalization", x, skip, gamma)
        net.out("SkipLayerNormalization", x, skip, gamma, beta, bias, wanted=(0, 3), epsilon=0.1)
        net.out("SkipSimplifiedLayerNormalization", x, skip, gamma)
        net.out("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, wanted=(0, 3), epsilon=0.1)
    net.out("LayerNormalization", x, gamma, beta, domain="", wanted=(0, 1, 2), epsilon=0.1, stash_type=1)
    net.out("SimplifiedLayerNormalization", x, gamma, domain="", wanted=(0, 1), epsilon=0.1)
    net.check(camshaft, *SIZES)


def test_embeddings(camshaft, net):
    words, segments = net.integers("batch", "tokens", most=10), net.integers("batch", "tokens")
    mask = net.input(
        "batch", "tokens", dtype=np.int32, make=lambda shape, _: np.tri(*shape, k=1)
    )  # Padded on the right.
    word, position, segment = net.weights(11, WIDTH), net.weights(6, WIDTH), net.weights(2, WIDTH)
    norm = net.weights(WIDTH), net.weights(WIDTH)
    net.out("EmbedLayerNormalization", words, None, word, position, None, *norm, wanted=(0, 1))
    for positions in (None, net.integers("batch", "tokens", most=5), net.integers(1, "tokens", most=5)):
        inputs = words, segments, word, position, segment, *norm, mask, positions
        net.out("EmbedLayerNormalization", *inputs, wanted=(0, 1, 2), epsilon=0.01)
    net.check(camshaft, *SIZES)


@pytest.mark.parametrize("word", [-1, 11])
def test_a_word_outside_the_vocabulary_is_an_error(camshaft, net, word):
    tables = net.weights(11, WIDTH), net.weights(6, WIDTH), None, net.weights(WIDTH), net.weights(WIDTH)
    net.out("EmbedLayerNormalization", net.integers(1, 3, least=word, most=word), None, *tables)
    message = camshaft.error("run", *net.as_arguments(camshaft, net.feed({})), "--output", "results")
    assert_mentions(message, "input_ids must lie between 0 and 10", str(word))


def test_what_a_session_saves(camshaft):
    net = Variants(opset=13)
    x = net.input("batch", "tokens", WIDTH)

    def linear(rows):
        return net.op("Add", net.op("MatMul", rows, net.weights(WIDTH, WIDTH)), net.weights(WIDTH))

    h = linear(x)
    h = net.op("Mul", net.op("Mul", h, 0.5), net.op("Add", net.op("Erf", net.op("Div", h, 2**0.5)), 1.0))
    h = net.op("Add", linear(h), x)
    centred = net.op("Sub", h, net.op("ReduceMean", h, axes=[-1]))
    spread = net.op("Sqrt", net.op("Add", net.op("ReduceMean", net.op("Pow", centred, 2.0), axes=[-1]), 1e-5))
    h = net.op("Add", net.op("Mul", net.op("Div", centred, spread), net.weights(WIDTH)), net.weights(WIDTH))
    h = net.op("Mul", h, net.op("Sigmoid", h))
    net.out("Softmax", net.op("Div", net.op("MatMul", h, net.op("Transpose", x, perm=[0, 2, 1])), 4.0))

    original, saved = net.save(camshaft.folder / "original.onnx"), camshaft.folder / "saved.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(saved)
    onnxruntime.InferenceSession(original, options)
    assert {"BiasGelu", "FusedMatMul", "QuickGelu"} <= {node.op_type for node in onnx.load(saved).graph.node}
    check_against(camshaft, saved, peer_of(original), map(net.feed, SIZES))


def masks(net, keys):
    """Every form. Random ones leave some rows with no key at all."""
    return [
        None,
        net.integers("batch", most=keys),
        net.integers("batch", keys),
        net.integers("batch", "tokens", keys),
    ]


def test_attention(camshaft, net):
    x = net.input("batch", "tokens", 12)
    projection = net.weights(12, 3 * WIDTH, scale=0.3), net.weights(3 * WIDTH)
    past = net.input(2, "batch", HEADS, "past", HEAD)
    for earlier, keys in [(None, "tokens"), (past, "total")]:
        wanted = (0, 1) if earlier else (0,)
        for mask, causal in product([*masks(net, keys), net.integers("twice", most=keys)], (0, 1)):
            inputs = x, *projection, mask, earlier
            net.out("Attention", *inputs, wanted=wanted, num_heads=HEADS, unidirectional=causal)
    mask = net.integers("batch", "tokens")
    for axes in [("batch", HEADS), (1, HEADS), ("batch", 1)]:
        bias = net.input(*axes, "tokens", "tokens")
        net.out(
            "Attention", x, *projection, mask, None, bias, num_heads=HEADS, scale=0.2, mask_filter_value=-3.0
        )
    net.out("Attention", x, net.weights(12, 22), net.weights(22), num_heads=HEADS, qkv_hidden_sizes=[8, 8, 6])
    # Where a whole row is masked, adding -10000 costs both sides their last three digits.
    net.check(camshaft, *SIZES, options=("--tolerance", 2e-3))


def test_attention_with_a_square_mask(camshaft):
    """ONNX Runtime has that form only for the GPU, so its model cuts out the part that counts."""
    net, twin = Variants(MICROSOFT), Variants(MICROSOFT)
    for model in (net, twin):
        x, past = model.input(2, 3, WIDTH), model.input(2, 2, HEADS, 2, HEAD)
        mask = model.integers(2, 1, 8, 8)
        if model is twin:
            mask = twin.op("Squeeze", twin.op("Slice", mask, [2, 0], [5, 5], [2, 3]), [1])
        projection = model.weights(WIDTH, 3 * WIDTH, scale=0.3), model.weights(3 * WIDTH)
        model.out(
            "Attention", x, *projection, mask, past, wanted=(0, 1), num_heads=HEADS, mask_filter_value=-9.0
        )
    net.check(camshaft, {}, twin=twin)


def test_multi_head_attention(camshaft, net):
    def attend(*inputs, **attributes):
        net.out("MultiHeadAttention", *inputs, num_heads=HEADS, mask_filter_value=-20.0, **attributes)

    query, key, value = (net.input("batch", "tokens", WIDTH) for _ in range(3))
    bias = net.weights(3 * WIDTH)
    past = [net.input("batch", HEADS, "past", HEAD) for _ in range(2)]
    for mask, causal in product(masks(net, "total"), (0, 1)):
        attend(query, key, value, bias, mask, None, *past, wanted=(0, 1, 2), unidirectional=causal)
    attend(query, key, value, None, None, net.input(1, HEADS, "tokens", "tokens"), scale=0.5)
    attend(query, key, value, unidirectional=1)
    other = net.input("batch", "keys", WIDTH), net.input("batch", "keys", 6)
    attend(query, *other, net.weights(2 * WIDTH + 6), net.integers("batch", "keys"))
    attend(query, *(net.input("batch", HEADS, "keys", HEAD) for _ in range(2)), bias)
    net.check(camshaft, *SIZES)


def test_multi_head_attention_with_packed_inputs(camshaft):
    net, twin = Variants(MICROSOFT), Variants(MICROSOFT)
    for model in (net, twin):
        qkv, kv = model.input("batch", "tokens", HEADS, 3, HEAD), model.input("batch", "keys", HEADS, 2, HEAD)
        query, bias = model.input("batch", "tokens", WIDTH), model.weights(3 * WIDTH)

    def parts(packed, count):
        return [twin.op("Reshape", twin.op("Gather", packed, k, axis=3), [0, 0, -1]) for k in range(count)]

    net.out("MultiHeadAttention", qkv, None, None, bias, num_heads=HEADS)
    net.out("MultiHeadAttention", query, kv, num_heads=HEADS)
    twin.out("MultiHeadAttention", *parts(qkv, 3), bias, num_heads=HEADS)
    twin.out("MultiHeadAttention", query, *parts(kv, 2), num_heads=HEADS)
    net.check(camshaft, *SIZES, twin=twin)


def angles(net, pairs):
    turns = net.weights(12, pairs, scale=3)
    return np.cos(turns), np.sin(turns)


def test_rotary_embedding(camshaft, net):
    flat, split = net.input("batch", "tokens", WIDTH), net.input("batch", HEADS, "tokens", HEAD)
    each, first = net.integers("batch", "tokens", most=11, dtype=np.int64), np.array([3])
    for x, positions, interleaved in product((flat, split), (each, first), (0, 1)):
        net.out("RotaryEmbedding", x, positions, *angles(net, 4), interleaved=interleaved, scale=1.0)
        partly = {"num_heads": HEADS, "rotary_embedding_dim": 4}
        net.out("RotaryEmbedding", x, positions, *angles(net, 2), interleaved=interleaved, **partly)
    net.check(camshaft, *SIZES)


def test_group_query_attention(camshaft, net):
    head = 16
    query, key, value = (net.input("batch", "tokens", heads * head) for heads in (4, 2, 2))
    packed = net.input("batch", "tokens", 8 * head)
    past = [net.input("batch", 2, "room", head) for _ in range(2)]
    last_keys = net.input("batch", dtype=np.int32, make=lambda _, sizes: np.subtract(sizes["lengths"], 1))
    total = net.input(dtype=np.int32, make=lambda _, sizes: sizes["total"])

    def attend(fresh, *rest, **attributes):
        inputs = *fresh, *past, last_keys, total, *rest
        net.out("GroupQueryAttention", *inputs, wanted=(0, 1, 2), num_heads=4, kv_num_heads=2, **attributes)

    apart = query, key, value
    attend(apart)
    attend(apart, scale=0.4, softcap=2.0, local_window_size=2)
    attend(apart, smooth_softmax=1)
    attend(apart, None, None, None, net.input("batch", 1, "tokens", "total"), net.weights(4))
    attend(apart, *angles(net, 8), do_rotary=1, rotary_interleaved=1)
    attend((packed, None, None), *angles(net, 8), do_rotary=1)
    net.check(
        camshaft,
        {"batch": 2, "tokens": 4, "room": 0, "total": 4, "lengths": [4, 4]},
        {"batch": 3, "tokens": 1, "room": 5, "total": 6, "lengths": [6, 3, 5]},
        {"batch": 1, "tokens": 3, "room": 4, "total": 7, "lengths": [7]},
    )


def test_fused_products(camshaft, net):
    a, b = net.input(4, 4, 4, 4), net.input(4, 4, 4, 4)
    for flags in product((0, 1), repeat=4):
        named = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        net.out("FusedMatMul", a, b, alpha=0.5, **named)
    rows = net.input("tokens", WIDTH)
    net.out("FusedMatMul", rows, net.weights(WIDTH), transB=1)
    net.out("TransposeMatMul", rows, rows, transA=1)
    linear = rows, net.weights(7, WIDTH), net.weights(7)
    for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"):
        net.out("FusedGemm", *linear, transB=1, beta=0.5, activation=name)
    for name, parameters in [
        ("LeakyRelu", ["alpha"]),
        ("Selu", ["alpha", "gamma"]),
        ("HardSigmoid", ["alpha", "beta"]),
    ]:
        values = {f"activation_{parameter}": 0.3 + 0.1 * k for k, parameter in enumerate(parameters)}
        net.out("FusedGemm", *linear, transB=1, activation=name, **values)
    picture = net.input("batch", 4, "total", 5)
    conv = picture, net.weights(4, 2, 3, 3), net.weights(4)
    shared = {"group": 2, "pads": [1] * 4}
    net.out("FusedConv", *conv, picture, activation="Relu", **shared)
    for name, parameters in [("LeakyRelu", [0.2]), ("Clip", [-1.0, 0.5]), ("HardSigmoid", [0.3, 0.6])]:
        net.out("FusedConv", *conv, activation=name, activation_params=parameters, **shared)
    net.check(camshaft, *SIZES)


def test_quantized_operators(camshaft, net):
    x = net.input("batch", "tokens", WIDTH)
    codes = net.integers("batch", "tokens", WIDTH, most=255, dtype=np.uint8)
    # Seven bits keep ONNX Runtime's own sums from saturating on older processors.
    weights = net.random.integers(-64, 64, (WIDTH, 3 * WIDTH), np.int8)
    bias, zero = net.weights(3 * WIDTH), np.uint8(120)
    for scale, shift in [
        (0.01, np.int8(3)),
        (abs(bias) / 50, net.random.integers(-5, 5, 3 * WIDTH, np.int8)),
    ]:
        net.out("DynamicQuantizeMatMul", x, weights, scale, shift, bias)
        net.out("MatMulIntegerToFloat", codes, weights, 0.01, scale, zero, shift, bias)
        net.out("QAttention", codes, weights, bias, 0.01, scale, None, zero, shift, num_heads=HEADS)
    net.out("DynamicQuantizeMatMul", x, weights, 0.01)
    net.out("DequantizeLinear", codes, 0.1, zero)
    net.out("QuantizeLinear", x, abs(net.weights(WIDTH)), np.zeros(WIDTH, np.int16), axis=2)
    net.check(camshaft, *SIZES, options=("--tolerance", 1e-4))


def test_weights_of_few_bits(camshaft, net):
    depth, columns, blocks = 40, 6, 3
    x = net.input("batch", "tokens", depth)

    def random_bytes(*shape):
        return net.random.integers(0, 256, shape, np.uint8)

    for bits in (2, 4, 8):
        inputs = x, random_bytes(columns, blocks, 2 * bits), net.weights(columns, blocks, scale=0.5**bits)
        shape = {"K": depth, "N": columns, "bits": bits, "block_size": 16}
        net.out("MatMulNBits", *inputs, **shape)
        net.out(
            "MatMulNBits",
            *inputs,
            random_bytes(columns, -(-blocks * bits // 8)),
            None,
            net.weights(columns),
            **shape,
        )
        if bits == 4:
            net.out("MatMulNBits", *inputs, net.weights(columns, blocks) + 8, **shape)
    net.check(camshaft, *SIZES)


@pytest.mark.parametrize(
    ("attributes", "mask", "facts"),
    [
        ({"num_heads": 5}, None, ["5 heads"]),
        ({"num_heads": 2, "qkv_hidden_sizes": [16, 16, 8]}, None, ["48 columns", "[16,16,8]"]),
        ({"num_heads": 2}, (3,), ["mask", "2 rows", "i32[3]"]),
        ({"num_heads": 2, "do_rotary": 1}, None, ["do_rotary"]),
    ],
)
def test_errors(camshaft, net, attributes, mask, facts):
    inputs = net.input(2, 4, WIDTH), net.weights(WIDTH, 3 * WIDTH), None, mask and net.integers(*mask)
    net.out("Attention", *inputs, **attributes)
    assert_mentions(camshaft.error("inspect", net.save(camshaft.folder / "model.onnx")), "Attention", *facts)
