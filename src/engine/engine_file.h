// What an engine file holds. See docs/engine-file.md.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/recipe.h"
#include "engine/summary.h"
#include "onnx/source.h"
#include "plan/backend.h"

namespace camshaft::engine {

/// The lasting part: all that it takes to plan again, on any device and in any later release.
struct Origin {
  onnx::Source source;
  Recipe recipe;
  Entries metadata;
};

/// Says what a stored plan suits. Every release can read this much of any plan.
struct Stamp {
  std::string release;
  uint32_t plan_format = 0;
  std::string fingerprint;
  std::string device_name;

  static Stamp for_device(const plan::Device& device);
  /// Whether this release can read the rest of the plan.
  [[nodiscard]] bool is_current() const;

  void fields(auto& archive) { archive(release, plan_format, fingerprint, device_name); }
};

struct StoredPlan {
  Stamp stamp;
  Summary summary;                  // Empty unless the stamp is current.
  std::vector<Blob> backend_bytes;  // In one piece when it was read.
};

/// An engine file, or an ONNX model, which is an origin with no options and no plan.
struct ModelFile {
  Origin origin;
  std::optional<StoredPlan> plan;
  bool is_engine = false;
};

enum class Accept : uint8_t { engine, engine_or_onnx };

/// Maps the file and tells its kind by its content. If that is neither kind, the error says what it is.
ModelFile read_model_file(const std::filesystem::path& path, Accept accept, const Reporter& reporter);
/// The same for its content. `path` is for errors, and for finding a model's external data.
ModelFile read_model_file(const std::filesystem::path& path, const Blob& content, Accept accept,
                          const Reporter& reporter);

/// A serialised ONNX model, which is not copied, with its external data in `folder`.
onnx::Source source_in_memory(std::span<const std::byte> model, const std::filesystem::path& folder);

/// The whole file, in pieces that share the weights' bytes.
std::vector<Blob> encode_engine_file(const Origin& origin, const std::optional<StoredPlan>& plan);

}  // namespace camshaft::engine
