#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/fitting.h"
#include "engine/summary.h"
#include "flow/program.h"
#include "passes/magnitudes.h"
#include "passes/scheme.h"

namespace camshaft::engine {

struct CompiledGraph {
  Summary summary;
  std::shared_ptr<const plan::Plan> plan;
};

/// Takes graphs through the passes, layout and a back end. Deferred parts keep it for later.
class Compiler : public std::enable_shared_from_this<Compiler> {
 public:
  Compiler(std::shared_ptr<const plan::Backend> backend, passes::Scheme scheme, Budget budget = {})
      : backend_(std::move(backend)), scheme_(std::move(scheme)), budget_(std::move(budget)) {}

  CompiledGraph compile(Graph graph, const Reporter& reporter) const;
  /// Gives each segment its plan, and gives what became of each, in the order of `flow::parts_of`. Each of
  /// the program's inputs is taken to be like `input`.
  std::vector<CompiledGraph> compile(flow::Program& program, const Reporter& reporter,
                                     const passes::Magnitude& input = {}) const;
  /// Has the deferred parts compile further variants with this.
  void serve(const flow::Parts& parts) const;

 private:
  /// `reporter` and `inputs` must outlive the draft.
  Draft draft_of(Graph graph, const Reporter& reporter, std::span<const passes::Magnitude> inputs) const;
  std::vector<CompiledGraph> compile(std::vector<Draft> drafts, Ports ports, const Reporter& reporter) const;

  std::shared_ptr<const plan::Backend> backend_;
  passes::Scheme scheme_;
  Budget budget_;
  mutable std::mutex mutex_;  // Kernels that were tuned at once would disturb each other's times.
};

}  // namespace camshaft::engine
