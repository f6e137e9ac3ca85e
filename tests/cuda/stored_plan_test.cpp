#include "cuda/stored_plan.h"

#include <gmock/gmock.h>

#include "support/tensors.h"

namespace camshaft::cuda {
namespace {

using plan::Buffer;

/// One kernel that copies `n` floats from the input to the output.
PlanData copying_plan() {
  const Dim n = Dim::symbol(0, "n");
  const TensorType floats = {DType::f32, {n}};
  return {.outline = {.signature = {{{"x", floats}}, {{"y", floats}}, {{"n"}}},
                      .buffers = {{Buffer::Role::input, 0, n * 4}, {Buffer::Role::output, 0, n * 4}},
                      .stage_ends = {1}},
          .steps = {{.launch = {.blocks = n, .pointers = {0, 1}}, .operands = {{0}, {1}}}},
          .binaries = {Blob::copy_of("code")}};
}

PlanData read_back(const PlanData& data) {
  ByteWriter writer;
  writer(data);
  std::string bytes;
  for (const Blob& piece : writer.finish()) bytes += piece.text();
  ByteReader reader(Blob::copy_of(bytes));
  return read_plan_data(reader);
}

TEST(StoredPlan, IsRefusedIfANumberRefersToNothing) {
  EXPECT_EQ(read_back(copying_plan()).steps.size(), 1);
  const std::map<std::string, void (*)(PlanData&)> damage = {
      {"a size ", [](PlanData& data) { data.steps[0].launch.blocks = Dim::symbol(1, "m"); }},
      {"a size's stage", [](PlanData& data) { data.outline.signature.symbols[0].stage = 1; }},
      {"the type of", [](PlanData& data) { data.outline.signature.inputs[0].type.dtype = {}; }},
      {"the list of stages", [](PlanData& data) { data.outline.stage_ends = {2}; }},
      {"a buffer", [](PlanData& data) { data.outline.buffers[1].port = 1; }},
      {"the order of", [](PlanData& data) { data.outline.waits = {{{0}}}; }},
      {"a step's kernel", [](PlanData& data) { data.steps[0].binary = -1; }},
      {"an operand", [](PlanData& data) { data.steps[0].operands[0].buffer = 2; }},
      {"a kernel's argument", [](PlanData& data) { data.steps[0].launch.pointers[1] = 2; }},
      {"a tensor map", [](PlanData& data) { data.steps[0].launch.maps.emplace_back(); }},
      {"a count of passes", [](PlanData& data) { data.steps[0].launch.passes = 2; }},
  };
  for (const auto& [part, spoil] : damage) {
    PlanData data = copying_plan();
    spoil(data);
    EXPECT_THAT(testing::error_from(Error::Kind::file, [&] { read_back(data); }), ::testing::HasSubstr(part));
  }
}

}  // namespace
}  // namespace camshaft::cuda
