// A graph after layout: steps that read and write strided parts of buffers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/signature.h"
#include "plan/problem.h"

namespace camshaft::plan {

struct Buffer {
  enum class Role : uint8_t {
    input,
    output,
    activation,
    readings,  ///< An i64 for each symbol. The host reads the measured ones here, between stages.
  };

  Role role = Role::activation;
  int port = 0;  // Which of the model's inputs or outputs it is. Those are dense and row-major.
  Dim bytes;
  int first_step = 0;  // An activation lives from the first step that touches it to the last.
  int last_step = 0;
  int stage = 0;        // When it gets its memory.
  int steps_early = 0;  // How much longer it lives at each end when steps run side by side.
  int steps_late = 0;

  void fields(auto& archive) {
    archive(role, port, bytes, first_step, last_step, stage, steps_early, steps_late);
  }
};

/// Where an operand's first element lies.
struct Place {
  int buffer = -1;  // None for a constant.
  Dim offset;       // In bytes.

  void fields(auto& archive) { archive(buffer, offset); }
};

struct Step {
  Problem problem;
  std::vector<Place> inputs;  // One for each of the problem's.
  Place output;
  std::vector<std::string> origins;  // The ONNX nodes whose work it does.
  std::string note;                  // Why it runs as it does, for the user.
  int value = -1;                    // The id of the graph's value that it makes or copies.
};

/// For each step of a stage, the earlier ones that it waits for. Both count from the stage's first.
using Waits = std::vector<std::vector<int>>;

/// What a runner needs of a program besides its kernels.
struct Outline {
  Signature signature;
  std::vector<Buffer> buffers;
  /// How many steps have run by the end of each stage. Between stages the host reads what was measured.
  std::vector<int> stage_ends;
  /// By stage, or none at all. Empty for a stage whose steps run one after another.
  std::vector<Waits> waits;

  void fields(auto& archive) { archive(signature, buffers, stage_ends, waits); }
};

struct Program : Outline {
  std::vector<Step> steps;  // In the order in which they run.
  /// If memory is short: what the tactics together may take beyond `Backend::demand_of`.
  std::optional<size_t> spare_bytes;
  /// Whether memory is counted at the largest sizes that the model allows, rather than the usual ones.
  bool is_budgeted_at_most = false;

  [[nodiscard]] Sizes budget_sizes() const;
};

}  // namespace camshaft::plan
