#include "engine/engine_file.h"

#include "base/bulk_copy.h"
#include "base/error.h"
#include "base/file.h"
#include "engine/container.h"
#include "plan/consistency.h"

namespace camshaft::engine {
namespace {

namespace fs = std::filesystem;

/// Raise this with any change to the encoding of `Summary` or to what a back end saves.
constexpr uint32_t current_plan_format = 5;

// These names are part of the file format.
constexpr std::string_view model_section = "model";
constexpr std::string_view external_section = "external";
constexpr std::string_view options_section = "options";
constexpr std::string_view metadata_section = "metadata";
constexpr std::string_view plan_section = "plan";
constexpr std::string_view wiring_section = "wiring";
constexpr std::string_view backend_section = "backend";

template <class... Values>
Section section_of(std::string_view name, const Values&... values) {
  ByteWriter writer;
  writer(values...);
  return {std::string(name), writer.finish()};
}

Section entries_section(std::string_view name, const Entries& entries) {
  ByteWriter writer;
  for (const auto& [key, value] : entries) writer(key, value);
  return {std::string(name), writer.finish()};
}

Entries read_entries(ByteReader& reader) {
  Entries entries;
  for (std::string key; !reader.at_end(); reader(entries[key])) reader(key);
  return entries;
}

StoredPlan read_plan(ByteReader& reader) {
  StoredPlan plan;
  reader(plan.stamp);
  if (!plan.stamp.is_current()) return plan;
  reader(plan.summary);
  plan::check_stored(plan.summary.signature);
  const std::optional<size_t>& peak = plan.summary.memory.peak_step;
  plan::expect_consistent(!peak || *peak < plan.summary.steps.size(), "the step at the peak of memory");
  size_t steps_left = plan.summary.steps.size();
  for (const Summary::Segment& segment : plan.summary.segments) {
    plan::check_stored(segment.signature);
    plan::expect_consistent(segment.step_count <= steps_left, "a segment's count of steps");
    steps_left -= segment.step_count;
  }
  const Summary& summary = plan.summary;
  plan::expect_consistent(summary.partitions.size() == (summary.is_program ? summary.segments.size() : 1),
                          "the tiling");
  for (size_t k = 0; k < summary.partitions.size(); ++k)
    check_stored(summary.partitions[k],
                 summary.is_program ? summary.segments[k].signature : summary.signature);
  return plan;
}

void read_wirings(ByteReader reader, Summary& summary) {
  reader(summary.wirings);
  size_t steps = 0;
  for (const Wiring& wiring : summary.wirings) {
    check_stored(wiring);
    steps += wiring.steps.size();
  }
  size_t plans = 0;
  size_t tiled = 0;
  for (const tiling::Partition& partition : summary.partitions) {
    plans += partition.plan_count();
    tiled += std::ranges::count_if(partition.parts, [](const auto& part) { return !part.sweeps.empty(); });
  }
  plan::expect_consistent(steps == summary.steps.size() && plans == summary.wirings.size() &&
                              tiled == summary.memory.tiling.size(),
                          "the wiring of the steps");
}

ModelFile read_engine(const fs::path& path, const Blob& content, const Reporter& reporter) {
  ModelFile file = {.origin = {.source = {.name = path.string()}}, .is_engine = true};
  Blob backend_bytes;
  std::optional<Blob> wiring_bytes;
  for (const auto& [name, pieces] : unpack(content)) {
    ByteReader reader(pieces[0]);
    if (name == model_section) {
      file.origin.source.model = pieces[0];
    } else if (name == external_section) {
      onnx::ExternalFile& external = file.origin.source.external_files.emplace_back();
      reader(external.location, external.content);
    } else if (name == options_section) {
      file.origin.recipe = Recipe::from(read_entries(reader), reporter);
    } else if (name == metadata_section) {
      file.origin.metadata = read_entries(reader);
    } else if (name == plan_section) {
      file.plan = read_plan(reader);
    } else if (name == wiring_section) {
      wiring_bytes = pieces[0];
    } else if (name == backend_section) {
      backend_bytes = pieces[0];
    }
  }
  if (file.origin.source.model.size() == 0)
    throw file_error("this engine file holds no model").hint("build it again from the ONNX model");
  if (file.plan) file.plan->backend_bytes = {backend_bytes};
  if (file.plan && file.plan->stamp.is_current() && wiring_bytes)
    read_wirings(ByteReader(*wiring_bytes), file.plan->summary);
  return file;
}

bool is_tensorrt_engine(std::string_view text) {
  return text.starts_with("ptrt") || text.starts_with("ftrt");
}

/// A JSON header of any length may have shifted the weights and the kernel binaries.
Blob aligned(const Blob& content) {
  const auto address = reinterpret_cast<uintptr_t>(content.bytes.data());
  return address % alignof(std::max_align_t) == 0 ? content : bulk_copy_of(content);
}

[[noreturn]] void refuse_as_engine(const fs::path& path, const Blob& content) {
  try {
    // An ONNX model starts with its version field. Anything else, its reader may be able to name.
    if (!content.text().starts_with('\x08')) onnx::open_source(path, content);
  } catch (const Error& error) {
    throw file_error("not an engine file: {}", error.what());
  }
  throw file_error("this is an ONNX model, not an engine file")
      .within(path.string())
      .hint("build an engine from it first, or use open(), which takes either");
}

}  // namespace

Stamp Stamp::for_device(const plan::Device& device) {
  return {std::string(version()), current_plan_format, device.fingerprint, device.name};
}

bool Stamp::is_current() const { return release == version() && plan_format == current_plan_format; }

ModelFile read_model_file(const fs::path& path, Accept accept, const Reporter& reporter) {
  return read_model_file(path, map_file(path), accept, reporter);
}

ModelFile read_model_file(const fs::path& path, const Blob& content, Accept accept,
                          const Reporter& reporter) {
  try {
    const Blob body = split_json_header(content).rest;
    if (looks_like_engine(body)) return read_engine(path, aligned(body), reporter);
    if (is_tensorrt_engine(body.text())) {
      throw file_error("this is a TensorRT engine, which only TensorRT can read")
          .hint("build a Camshaft engine from the ONNX model that it was made from");
    }
  } catch (Error& error) {
    error.within(path.string());
    throw;
  }
  if (accept == Accept::engine) refuse_as_engine(path, content);
  return {.origin = {.source = onnx::open_source(path, content)}};
}

onnx::Source source_in_memory(std::span<const std::byte> model, const fs::path& folder) {
  onnx::Source source = onnx::open_source(folder / "<model in memory>", {model, nullptr});
  if (folder.empty() && !source.external_files.empty()) {
    throw argument_error("the model keeps weights in {}, but no folder was given",
                         in_quotes(source.external_files[0].location))
        .hint("name the folder that holds its external data");
  }
  return source;
}

std::vector<Blob> encode_engine_file(const Origin& origin, const std::optional<StoredPlan>& plan) {
  std::vector<Section> sections = {entries_section(options_section, origin.recipe.entries()),
                                   entries_section(metadata_section, origin.metadata),
                                   {std::string(model_section), {origin.source.model}}};
  for (const onnx::ExternalFile& external : origin.source.external_files)
    sections.push_back(section_of(external_section, external.location, external.content));
  if (plan) {
    sections.push_back(section_of(plan_section, plan->stamp, plan->summary));
    if (!plan->summary.wirings.empty()) sections.push_back(section_of(wiring_section, plan->summary.wirings));
    sections.push_back({std::string(backend_section), plan->backend_bytes});
  }
  return pack(sections);
}

}  // namespace camshaft::engine

bool camshaft::is_engine_file(const std::filesystem::path& path) {
  return engine::looks_like_engine(engine::split_json_header(map_file(path)).rest);
}
