// The order of the passes.
#include "passes/pipeline.h"

#include "passes/quantization.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

void simplify(Graph& graph, const Reporter& reporter) {
  apply_rules(graph, std::array{fold_constants, drop_identity, compose_views, simplify_concat, fold_padding},
              reporter);
  merge_equal_nodes(graph);
}

/// Views stay as they are for now: a Map that has read through one could no longer be hoisted past it.
void build_epilogues(Graph& graph, const Reporter& reporter) {
  apply_rules(
      graph,
      std::array{fold_constants, drop_identity, compose_views, defer_scale, reduce_thin_product,
                 gather_concat, fold_affine, merge_summed_convs, inline_map, attach_epilogue, hoist_map},
      reporter);
}

void fuse_the_rest(Graph& graph, const Reporter& reporter) {
  apply_rules(graph,
              std::array{fold_constants, drop_identity, compose_views, simplify_concat, inline_map,
                         attach_epilogue, hoist_map, inline_view, merge_rows},
              reporter);
}

void fuse_attentions(Graph& graph, const Scheme& scheme, const Reporter& reporter) {
  const Rule fuse = scheme.has_fp16 ? fuse_attention : fuse_wide_attention;
  apply_rules(graph, std::array{fuse, drop_even_mask, share_heads}, reporter);
}

/// No other pass knows of what these make, and none takes what one before it has made.
void fuse_around_convolutions(Graph& graph, const Scheme& scheme, const Reporter& reporter) {
  if (scheme.has_mma) apply_rules(graph, std::array{pair_convolutions}, reporter);
  apply_rules(graph, std::array{interleave_phases}, reporter);
  if (scheme.has_mma) apply_rules(graph, std::array{attach_prologue}, reporter);
}

}  // namespace

void optimize(Graph& graph, const Scheme& scheme, const Reporter& reporter,
              std::span<const Magnitude> inputs) {
  const auto run = [&](std::string_view name, const std::function<void()>& pass) {
    pass();
    verify(graph);
    reporter.debug("{}: {} nodes", name, graph.nodes().size());
  };
  run("simplify", [&] { simplify(graph, reporter); });
  run("lower quantisation", [&] { lower_quantization(graph, scheme.has_fp8, reporter); });
  run("fuse stencils", [&] { fuse_stencils(graph); });
  run("build epilogues", [&] { build_epilogues(graph, reporter); });
  run("fuse the rest", [&] { fuse_the_rest(graph, reporter); });
  // Late, because only what is still stored after fusion has a precision to choose.
  if (scheme.quantizes()) {
    run("insert quantisation", [&] { insert_quantization(graph, scheme, inputs); });
    run("lower quantisation", [&] { lower_quantization(graph, scheme.has_fp8, reporter); });
    run("fuse conversions", [&] { fuse_the_rest(graph, reporter); });
  }
  if (scheme.has_fp16)
    run("spare copies",
        [&] { apply_rules(graph, std::array{convolve_before_upsampling, make_shuffled_rows}, reporter); });
  if (scheme.narrows()) run("narrow floats", [&] { narrow_floats(graph, scheme, inputs); });
  if (!scheme.has_fp16 || !scheme.overrides.empty())
    run("widen halves", [&] { widen_halves(graph, scheme); });
  run("fold requantisation", [&] { fold_requantization(graph); });
  // It rounds in other places than a model in FP16 does, so it is not for one that is to run as written.
  if (scheme.narrows() || !scheme.has_fp16)
    run("fuse attention", [&] { fuse_attentions(graph, scheme, reporter); });
  if (scheme.has_fp16)
    run("fill tensor cores", [&] { apply_rules(graph, std::array{unfold_patches, widen_groups}, reporter); });
  if (scheme.most_merged_bytes > 0) run("merge siblings", [&] { merge_siblings(graph, scheme); });
  if (scheme.has_fp16)
    run("fuse around convolutions", [&] { fuse_around_convolutions(graph, scheme, reporter); });
  run("share waits", [&] { share_waits(graph); });
  note_overrides(graph, scheme);
}

}  // namespace camshaft::passes
