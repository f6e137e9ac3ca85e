#pragma once

#include <vector>

#include "camshaft/memory.h"
#include "engine/wiring.h"
#include "engine/work.h"
#include "plan/backend.h"
#include "tiling/partition.h"

namespace camshaft::engine {

/// What an engine can tell about its plan without asking the back end.
struct Summary {
  /// One compiled segment of a host program.
  struct Segment {
    std::string digest;  // Of its graph as it was imported.
    Signature signature;
    uint64_t step_count = 0;

    void fields(auto& archive) { archive(digest, signature, step_count); }
  };

  Signature signature;  // For a program, only its plain inputs.
  std::vector<StepInfo> steps;
  std::vector<Work> work;  // One for each step.
  uint64_t activation_bytes = 0;
  bool is_program = false;
  std::vector<Segment> segments;
  MemoryReport memory;
  std::vector<tiling::Partition> partitions;  // The one graph's, or one for each segment.
  /// One for each plan of each partition. It is stored apart from the fields, and a file may lack it.
  std::vector<Wiring> wirings;

  void fields(auto& archive) {
    archive(signature, steps, work, activation_bytes, is_program, segments, memory, partitions);
  }
};

Summary summarize(const plan::Program& program, std::vector<plan::Choice> choices);

/// Takes in the report on a further program, whose steps are numbered from `first_step`.
void add_to(MemoryReport& whole, MemoryReport part, size_t first_step);

}  // namespace camshaft::engine

namespace camshaft {

// The public types know nothing of archives, so their encodings stand outside them.
void encode(ByteWriter& writer, const Alternative& other);
void decode(ByteReader& reader, Alternative& other);
void encode(ByteWriter& writer, const StepInfo& step);
void decode(ByteReader& reader, StepInfo& step);
void encode(ByteWriter& writer, const LiveTensor& tensor);
void decode(ByteReader& reader, LiveTensor& tensor);
void encode(ByteWriter& writer, const TiledRegion& region);
void decode(ByteReader& reader, TiledRegion& region);
/// Without the budget, which each load sets afresh.
void encode(ByteWriter& writer, const MemoryReport& report);
void decode(ByteReader& reader, MemoryReport& report);

}  // namespace camshaft
