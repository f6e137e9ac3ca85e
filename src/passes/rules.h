// Every rewrite. pipeline.cpp lists their order; rewriter.h says how a rule is run.
#pragma once

#include "passes/magnitudes.h"
#include "passes/rewriter.h"
#include "passes/scheme.h"

namespace camshaft::passes {

// Simplifying.

/// A node whose inputs are all constant becomes a constant.
Value* fold_constants(const Site& site);
/// A Map, a view or a Concat that changes nothing goes.
Value* drop_identity(const Site& site);
/// Two views of one kind become one, and a Slice within one part of a Concat reads that part.
Value* compose_views(const Site& site);
/// A Concat drops empty parts, takes over the parts of an inner Concat, and rejoins neighbouring Slices.
Value* simplify_concat(const Site& site);
/// Nodes that do the same to the same inputs become one.
void merge_equal_nodes(Graph& graph);

// Folding into products.

/// product(x, w, b) * s + t  ->  product(x, w * s, b * s + t), for constants that vary only by channel.
Value* fold_affine(const Site& site);
/// A Map that surrounds a convolution's input with zeros becomes its padding.
Value* fold_padding(const Site& site);
/// conv(a, v) + conv(b, w)  ->  conv(concat(a, b), concat(v, w)), as at a projection shortcut with no stride.
Value* merge_summed_convs(const Site& site);
/// (a * s) x (b * t)  ->  (a x b) * (s * t), for numbers s and t, as in attention.
Value* defer_scale(const Site& site);
/// A product with too few columns to fill a tile becomes a Reduce.
Value* reduce_thin_product(const Site& site);
/// A convolution in halves that cuts a picture into large patches becomes a Map and a pointwise one, for the
/// GPU.
Value* unfold_patches(const Site& site);
/// A convolution's narrow groups join, with zeros among their weights, for the GPU.
Value* widen_groups(const Site& site);
/// pointwise(concat(upsample(a), b))  ->  upsample(pointwise(a)) + pointwise(b), for the GPU.
Value* convolve_before_upsampling(const Site& site);

// Fusing.

/// Depthwise filters on planar channels become Stencils, with the steps between them and their reductions.
void fuse_stencils(Graph& graph);
/// A Map that alone reads the result of a Conv, MatMul, Pool or Reduce, in place, becomes its epilogue.
Value* attach_epilogue(const Site& site);
/// A Map moves in front of a view, or into the parts of a Concat, on its way to becoming an epilogue.
Value* hoist_map(const Site& site);
/// An expression computes what it loaded from a Map, where that is cheaper than going through memory.
Value* inline_map(const Site& site);
/// An expression reads through a view.
Value* inline_view(const Site& site);
/// A Map or a normalisation makes its rows in the order that views would give them, for the GPU.
Value* make_shuffled_rows(const Site& site);
/// A Concat whose every part would take a copy or a small step of its own becomes one Map.
Value* gather_concat(const Site& site);
/// A Map or a Reduce takes over the statistics of a Reduce that works on the same rows.
Value* merge_rows(const Site& site);
/// Two products in FP16 around a softmax become one step, for the GPU.
Value* fuse_attention(const Site& site);
/// The same in FP32, for the CPU.
Value* fuse_wide_attention(const Site& site);
/// An attention's mask that is one number throughout becomes that number.
Value* drop_even_mask(const Site& site);
/// An attention reads the keys and values that a group of heads shares, and not a copy for each head.
Value* share_heads(const Site& site);
/// A convolution takes over the Map that deals its filters out to neighbouring pixels, for the GPU.
Value* interleave_phases(const Site& site);
/// A pointwise convolution in FP16 that widens its input, and the depthwise one after it, become one step.
Value* pair_convolutions(const Site& site);
/// A pointwise convolution in FP16 computes the Map in front of it as it loads.
Value* attach_prologue(const Site& site);
/// x v, x w  ->  slices of x concat(v, w), where no reader then needs a copy.
void merge_siblings(Graph& graph, const Scheme& scheme);

// Precision.

/// Chooses the layers of a fused graph that are to work in 8 bits, and gives them dequantised factors.
void insert_quantization(Graph& graph, const Scheme& scheme, std::span<const Magnitude> inputs);
/// Rounds the factors of products, and the tensors between steps, to FP16, BF16 or TF32 wherever they can
/// bear it.
void narrow_floats(Graph& graph, const Scheme& scheme, std::span<const Magnitude> inputs);
/// For a model in f16 or bf16: layers that are asked to, and all on a device with no arithmetic on those
/// types, multiply and store f32, which saves converting and rounds less. Casts still round.
void widen_halves(Graph& graph, const Scheme& scheme);

// Scheduling.

/// Moves each node into the earliest stage that knows its sizes, so that independent Measures share one wait.
/// The Measures must still be in the order in which they were added.
void share_waits(Graph& graph);

}  // namespace camshaft::passes
