#include "camshaft/serialization.h"

#include <algorithm>

#include "base/bulk_copy.h"
#include "base/file.h"
#include "engine/builder.h"
#include "engine/container.h"

namespace camshaft {
namespace {

std::vector<Blob> file_pieces_of(const Engine::State& state) {
  std::optional<engine::StoredPlan> plan = state.stored_plan;
  ByteWriter writer;
  if (!plan && std::ranges::all_of(state.plans, [&](const auto& part) { return part->save(writer); }))
    plan = {engine::Stamp::for_device(state.backend->device()), state.summary, writer.finish()};
  return engine::encode_engine_file(state.origin, plan);
}

}  // namespace

void Engine::save(const std::filesystem::path& path) const {
  write_file_atomically(path, file_pieces_of(*state_));
}

std::vector<std::byte> serialize(const Engine& engine) {
  const std::vector<Blob> pieces = file_pieces_of(engine.state());
  size_t bytes = 0;
  for (const Blob& piece : pieces) bytes += piece.size();
  std::vector<std::byte> content;
  content.reserve(bytes);
  for (const Blob& piece : pieces) content.insert(content.end(), piece.bytes.begin(), piece.bytes.end());
  return content;
}

Engine load_from_memory(std::span<const std::byte> content, const Options& options) {
  engine::ModelFile file = engine::read_model_file("<engine in memory>", bulk_copy_of({content, nullptr}),
                                                   engine::Accept::engine, Reporter(options));
  return engine::Builder(std::move(file), options).load();
}

void save_with_json_header(const Engine& engine, const std::filesystem::path& path, std::string_view json) {
  std::vector<Blob> pieces = file_pieces_of(engine.state());
  pieces.insert(pieces.begin(), engine::json_header_of(json));
  write_file_atomically(path, pieces);
}

std::string read_json_header(const std::filesystem::path& path) {
  const Blob content = map_file(path);
  const auto [json, rest] = engine::split_json_header(content);
  return engine::looks_like_engine(rest) ? std::string(json) : "";
}

}  // namespace camshaft
