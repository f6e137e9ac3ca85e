// Which bytes each step of a program reads and writes, as plain data: an engine file stores this.
#pragma once

#include <vector>

#include "plan/footprint.h"

namespace camshaft::engine {

/// The bytes of a buffer that an operand covers.
struct Coverage {
  struct Repeat {
    uint64_t count = 0;
    uint64_t stride = 0;

    bool operator==(const Repeat&) const = default;
    void fields(auto& archive) { archive(count, stride); }
  };

  int buffer = 0;
  uint64_t offset = 0;  // Of the lowest byte.
  uint64_t width = 0;   // Of an element.
  std::vector<Repeat> repeats;

  /// False only if the two share no byte.
  [[nodiscard]] bool may_overlap(const Coverage& other) const;
  bool operator==(const Coverage&) const = default;
  void fields(auto& archive) { archive(buffer, offset, width, repeats); }
};

/// At `Program::budget_sizes`. It grows only with the program: the edges, which may be far more, are worked
/// out when they are asked for.
struct Wiring {
  struct Buffer {
    plan::Buffer::Role role = plan::Buffer::Role::activation;
    int port = 0;
    uint64_t bytes = 0;  // In the arena.
    int first_step = 0;
    int last_step = 0;

    void fields(auto& archive) { archive(role, port, bytes, first_step, last_step); }
  };

  struct Step {
    std::vector<Coverage> reads;
    Coverage write;

    void fields(auto& archive) { archive(reads, write); }
  };

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  uint64_t peak_bytes = 0;  // For a part of a tiled graph, with what the arena holds besides its buffers.

  void fields(auto& archive) { archive(buffers, steps, peak_bytes); }
};

Wiring wiring_of(const plan::Program& program, const plan::Peak& peak);

/// As those in plan/consistency.h do.
void check_stored(const Wiring& wiring);

}  // namespace camshaft::engine
