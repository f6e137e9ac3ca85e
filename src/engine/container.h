// The outside of an engine file: a header with checksums, then named sections. See docs/engine-file.md.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace camshaft::engine {

/// Rises only if earlier releases would misread a file. A new section or option does not need that.
constexpr uint32_t format_version = 1;

constexpr size_t header_bytes = 64;

struct Section {
  std::string name;
  std::vector<Blob> pieces;  // The content, end to end. A section that was read has one piece.
};

/// Whether `content` starts as an engine file does, even a damaged one.
bool looks_like_engine(const Blob& content);

/// Ultralytics puts a 4-byte length and that much JSON in front of an engine.
struct HeadedContent {
  std::string_view json;  // Empty if there is no such header.
  Blob rest;
};

HeadedContent split_json_header(const Blob& content);
/// Spaces after the JSON keep the engine behind it aligned.
Blob json_header_of(std::string_view json);

/// `body` with the header that vouches for it in front.
std::vector<Blob> seal(std::vector<Blob> body, uint32_t version = format_version);

/// The whole file, in pieces that share the sections' bytes.
std::vector<Blob> pack(std::span<const Section> sections, uint32_t version = format_version);

/// The sections of a file that `looks_like_engine`, pointing into it. Throws a file error if it is truncated,
/// altered or of a later format.
std::vector<Section> unpack(const Blob& content);

}  // namespace camshaft::engine
