// Symbolic integers. One algebra serves tensor sizes, strides and the index arithmetic inside kernels, so an
// address simplifies by the same rules as a shape.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/text.h"

namespace camshaft {

/// Inclusive bounds. The limits of `int64_t` stand for "unbounded".
struct Interval {
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();
  int64_t least = 0;
  int64_t most = unbounded;
};

/// The value of each symbol, by its number.
using Sizes = std::vector<int64_t>;

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

/// A coefficient times a product of atoms.
struct Term {
  int64_t coefficient = 1;
  std::vector<AtomPtr> factors;  // Sorted; never empty inside a Dim.
};

/// A polynomial over atoms, kept in one canonical form so that equal values usually compare equal.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim.

  /// A size that is known only at run time.
  static Dim symbol(int number, std::string name, Interval range = {});
  /// The counter of loop `axis`, which runs from 0 to `extent - 1`.
  static Dim index(int axis, const Dim& extent);
  /// An atom as it is. Prefer the functions below, which simplify.
  static Dim of(AtomPtr atom);

  [[nodiscard]] bool is_constant() const { return !terms_; }
  /// Of a constant.
  [[nodiscard]] int64_t value() const;

  /// The Dim is `constant_part()` plus the sum of `terms()`.
  [[nodiscard]] int64_t constant_part() const { return constant_; }
  [[nodiscard]] std::span<const Term> terms() const;
  /// The atom, if this is one alone.
  [[nodiscard]] const Atom* as_atom() const;

  [[nodiscard]] Interval range() const;
  /// Bit k is set if this depends on the counter of loop k.
  [[nodiscard]] uint64_t index_mask() const;
  /// Calls `visit` with the number of each symbol, once for each time that it occurs.
  void for_each_symbol(const std::function<void(int)>& visit) const;
  /// The largest number known to divide this; 0 for zero.
  [[nodiscard]] int64_t known_factor() const;
  /// How much this grows with each step of loop `axis`, if that is the same everywhere.
  [[nodiscard]] std::optional<Dim> step_along(int axis) const;

  /// Dividing by zero gives zero, so that empty tensors need no special case.
  [[nodiscard]] int64_t evaluate(std::span<const int64_t> sizes, std::span<const int64_t> indices = {}) const;
  /// Replaces each symbol or counter for which `replacement` has a value, and simplifies.
  [[nodiscard]] Dim substitute(const std::function<std::optional<Dim>(const Atom&)>& replacement) const;
  /// Replaces the counter of each loop k with `indices[k]`.
  [[nodiscard]] Dim at(std::span<const Dim> indices) const;

  [[nodiscard]] uint64_t hash() const;
  [[nodiscard]] std::string str() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  /// Compares structure: two Dims that differ may still be equal at run time. For order, see `proven_less`.
  friend bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }
  friend std::strong_ordering compare(const Dim& a, const Dim& b);
  friend Dim sum_of(int64_t constant, std::vector<Term> terms);

  struct Hash {
    size_t operator()(const Dim& dim) const { return dim.hash(); }
  };

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;  // Sorted; null when there are none.
};

/// What a polynomial cannot express.
struct Atom {
  enum class Kind : uint8_t { symbol, index, quotient, remainder, minimum, maximum };

  Kind kind = Kind::symbol;
  int number = 0;  // Of a symbol, or the axis of a counter.
  Dim left;        // For a counter, its extent.
  Dim right;
  std::string name;  // Of a symbol.
  Interval range;
  uint64_t index_mask = 0;

  static AtomPtr binary(Kind kind, Dim left, Dim right);
};

/// The canonical form of `constant` plus `terms`, which may be in any order.
Dim sum_of(int64_t constant, std::vector<Term> terms);

inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }

/// Rounds down. The divisor must not be negative.
Dim operator/(const Dim& a, const Dim& b);
/// Never negative. The divisor must not be negative.
Dim operator%(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
inline Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }
inline Dim round_up(const Dim& a, const Dim& b) { return ceil_div(a, b) * b; }

/// Joins quotients and remainders back together where that is simpler: `x / 7 * 7 + x % 7` is `x`.
Dim recombine(const Dim& dim);

/// True only if it holds for every value of the symbols and counters.
bool proven_at_most(const Dim& a, const Dim& b);
inline bool proven_less(const Dim& a, const Dim& b) { return proven_at_most(a + 1, b); }

}  // namespace camshaft
