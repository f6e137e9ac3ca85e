// The section of an engine file that `dataflow_of` reads.
#include "base/file.h"
#include "cuda/device_test.h"
#include "engine/cases.h"
#include "engine/engine_file.h"

namespace camshaft::testing {
namespace {

class StoredWiring : public cuda::DeviceTest {
 protected:
  /// An engine file whose wiring has been through `change`.
  std::filesystem::path file_with(const std::function<void(std::vector<engine::Wiring>&)>& change) {
    if (!std::filesystem::exists(folder_ / "whole")) build(dense.model(), options()).save(folder_ / "whole");
    engine::ModelFile file =
        engine::read_model_file(folder_ / "whole", engine::Accept::engine, Reporter(options()));
    if (file.plan) change(file.plan->summary.wirings);
    write_file_atomically(folder_ / "changed", engine::encode_engine_file(file.origin, file.plan));
    return folder_ / "changed";
  }

  Options options() {
    static const Scratch cache;
    return log_.watching({.device = "cuda", .cache_directory = cache.folder()});
  }

  Scratch folder_;
  Log log_;
};

TEST_F(StoredWiring, APlanWithoutItIsStillRestored) {
  const Engine engine = load(file_with([](auto& wirings) { wirings.clear(); }), options());
  EXPECT_EQ(log_.warnings, "");
  dense.expect_answers(engine);
  EXPECT_FALSE(dataflow_of(engine));
  EXPECT_TRUE(dataflow_of(load(folder_ / "whole", options())));
}

TEST_F(StoredWiring, IsRefusedIfANumberRefersToNothing) {
  const std::map<std::string, void (*)(std::vector<engine::Wiring>&)> damage = {
      {"the wiring of the steps", [](auto& wirings) { wirings.emplace_back(); }},
      {"the life of a buffer", [](auto& wirings) { wirings[0].buffers[0].last_step = 99; }},
      {"a step's buffers", [](auto& wirings) { wirings[0].steps[0].write.buffer = -1; }},
  };
  for (const auto& [part, spoil] : damage) {
    const std::filesystem::path path = file_with(spoil);
    EXPECT_THAT(error_from(Error::Kind::file, [&] { load(path, options()); }), HasSubstr(part));
  }
}

}  // namespace
}  // namespace camshaft::testing
