// Engines as bytes, and engine files with a JSON header. See docs/engine-file.md.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// What `Engine::save` would write.
std::vector<std::byte> serialize(const Engine& engine);

/// As `load`, for the content of an engine file, which is copied.
Engine load_from_memory(std::span<const std::byte> content, const Options& options = {});

/// As `Engine::save`, with a length and the object `json` in front, as Ultralytics writes its engines.
void save_with_json_header(const Engine& engine, const std::filesystem::path& path, std::string_view json);

/// The JSON in front of the engine in a file; empty if there is none.
std::string read_json_header(const std::filesystem::path& path);

}  // namespace camshaft
#pragma GCC visibility pop
