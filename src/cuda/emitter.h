// Prints expressions as CUDA. A thread evaluates one for several neighbouring positions, its lanes, so that
// it loads and stores whole vectors.
#pragma once

#include <string>
#include <vector>

#include "cuda/kernel.h"

namespace camshaft::cuda {

/// How a kernel's own variables give the loops of an expression.
struct Lanes {
  /// Counter 0 is the lane.
  static Dim lane(int count) { return Dim::index(0, count); }

  std::vector<std::string> variables;  // The names of counters 1, 2, ...
  Indices at;                          // Each loop of the expression, in terms of those counters.
  int count = 1;
  Dim in_range = 1;  // How many of the lanes exist: fewer than `count` at a ragged end.
};

/// Elements that all lanes load together, before the loop over them.
struct Fetch {
  std::string type;
  std::string name;
  std::string value;
};

struct Computation {
  std::vector<Fetch> fetches;
  std::string statements;  // For the body of the loop over `lane`.
  std::string value;
  /// `value` as it is best stored, and its C++ type.
  std::string stored_value;
  std::string stored_type;

  [[nodiscard]] std::string fetch_statements() const;
};

class Emitter {
 public:
  Emitter(KernelWriter& writer, Lanes lanes) : writer_(writer), lanes_(std::move(lanes)) {}

  /// `result_format` spells result k, as in "total{}[lane]".
  Computation compute(const Expr& root, std::string_view result_format);
  /// Statements that evaluate a computation for each lane, its fetches done, and store the output.
  std::string store(const Computation& computation);
  /// A loop over the lanes.
  [[nodiscard]] std::string for_each_lane(std::string_view body) const;
  /// "lane < n" where the end is ragged, else "true".
  std::string lane_exists();

  std::string print(const Dim& dim);

 private:
  using Namer = std::function<std::string(const Expr&)>;

  /// How a lane reads what was loaded before the loop over lanes.
  struct Loaded {
    std::string value;
    std::string as_float;
    std::string alone;  // If all lanes read the same: C++ that gives it without any fetch.
  };

  /// Where the lanes' elements lie, if they are one element or neighbours.
  struct Spot {
    std::string offset;  // Of the first.
    int64_t alignment = 1;
    bool is_shared = false;
    Expr valid;
  };

  std::string print(const Atom& atom);
  std::string print_inline(const Expr& expr);
  std::string spell(const Expr& expr, const Namer& name);
  std::string spell_cast(const Expr& cast, const Namer& name);
  std::string spell_call(const Expr& call, const Namer& name);
  Expr as_loaded(DType type, Loaded loaded);
  std::optional<Expr> for_all_lanes(const Expr& expr);
  std::optional<Spot> spot_of(const Expr& load);
  Expr lower_load(const Expr& load, std::vector<Fetch>& fetches);
  [[nodiscard]] bool is_contiguous(const Dim& offset) const;

  KernelWriter& writer_;
  Lanes lanes_;
  std::vector<Loaded> loaded_;
};

/// The offset of the one element that `load` reads, if `KernelWriter::use_number` can pass it.
std::optional<int64_t> offset_of_number(const Problem& problem, const Expr& load);

std::string print_literal(const Scalar& value);

}  // namespace camshaft::cuda
