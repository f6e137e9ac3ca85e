#include "engine/container.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/numeric.h"
#include "base/parallel.h"
#include "camshaft/engine.h"

namespace camshaft::engine {
namespace {

/// Ultralytics' loader takes the first four bytes for the length of a JSON header, and backs off only if that
/// is not UTF-8: hence a large number, then 0xff. The line ends show up a transfer in text mode.
constexpr std::string_view magic = "CAMSHAFT\xff\r\n\x1a";

/// The header, each frame and each section's content start at multiples of this.
constexpr size_t block = 64;
constexpr size_t checksum_chunk = size_t{1} << 20;

/// The same in every format, so that a later one can be told from damage.
struct Header {
  std::array<char, magic.size()> start{};
  uint32_t version = 0;
  uint64_t file_bytes = 0;
  uint64_t reserved = 0;
  Digest body_checksum;
  Digest checksum;  // Of the fields above.

  [[nodiscard]] Digest own_checksum() const {
    return digest_of(std::as_bytes(std::span(this, 1)).first(sizeof(Header) - sizeof(checksum)));
  }
};

/// Stands in front of each section.
struct Frame {
  uint64_t bytes = 0;
  std::array<char, block - sizeof(uint64_t)> name{};
};

static_assert(sizeof(Header) == header_bytes && header_bytes == block && sizeof(Frame) == block);

template <class Record>
Blob blob_of(const Record& record) {
  return Blob::copy_of({reinterpret_cast<const char*>(&record), sizeof(Record)});
}

template <class Record>
Record record_at(const Blob& content, size_t offset) {
  std::array<std::byte, block> bytes{};
  std::ranges::copy(content.bytes.subspan(offset, block), bytes.begin());
  return std::bit_cast<Record>(bytes);
}

/// Where each piece starts, and then where the last one ends.
std::vector<size_t> boundaries(std::span<const Blob> pieces) {
  std::vector<size_t> offsets = {0};
  for (const Blob& piece : pieces) offsets.push_back(offsets.back() + piece.size());
  return offsets;
}

/// The digest of the digests of fixed chunks, so that several cores can share the work.
Digest checksum_of(std::span<const Blob> pieces) {
  const std::vector<size_t> offsets = boundaries(pieces);
  std::vector<Digest> digests(ceil_div(offsets.back(), checksum_chunk));
  constexpr int threads_that_fill_the_bus = 8;
  run_jobs(digests.size(), std::min(available_cores(), threads_that_fill_the_bus), [&](size_t chunk) {
    const size_t begin = chunk * checksum_chunk;
    const size_t bytes = std::min(checksum_chunk, offsets.back() - begin);
    size_t piece = std::ranges::upper_bound(offsets, begin) - offsets.begin() - 1;
    std::string_view text = pieces[piece].text().substr(begin - offsets[piece], bytes);
    std::string joined;
    if (text.size() < bytes) {
      for (joined = text; joined.size() < bytes;)
        joined += pieces[++piece].text().substr(0, bytes - joined.size());
      text = joined;
    }
    digests[chunk] = digest_of(text);
  });
  return digest_of(std::as_bytes(std::span(digests)));
}

template <class... Args>
Error damaged(fmt::format_string<Args...> format, Args&&... args) {
  return file_error(format, std::forward<Args>(args)...)
      .hint("copy the file again, in binary mode, or build it again from the ONNX model");
}

void check_whole(const Blob& content) {
  if (content.size() < block)
    throw damaged("this engine file is truncated: it ends inside its header, after {} bytes", content.size());
  const auto header = record_at<Header>(content, 0);
  if (header.checksum != header.own_checksum())
    throw damaged("this engine file was altered or damaged: its header does not match its checksum");
  if (header.version > format_version) {
    throw file_error("this engine file has format {}, which is newer than the {} that Camshaft {} reads",
                     header.version, format_version, version())
        .hint("upgrade Camshaft, or build the engine again from the ONNX model");
  }
  if (content.size() < header.file_bytes)
    throw damaged("this engine file is truncated: it has {} of its {} bytes", content.size(),
                  header.file_bytes);
  if (content.size() > header.file_bytes) {
    throw damaged("this engine file was altered: it has {} bytes, but was written with {}", content.size(),
                  header.file_bytes);
  }
  if (checksum_of(std::array{content.slice(block, content.size() - block)}) != header.body_checksum)
    throw damaged("this engine file was altered or damaged: its content does not match its checksum");
}

}  // namespace

bool looks_like_engine(const Blob& content) {
  const std::string_view start = content.text().substr(0, magic.size());
  const size_t wrong = std::inner_product(start.begin(), start.end(), magic.begin(), size_t{0}, std::plus(),
                                          std::not_equal_to());
  return !start.empty() && wrong <= start.size() / 4;
}

HeadedContent split_json_header(const Blob& content) {
  const std::string_view text = content.text();
  uint32_t length = 0;
  if (text.size() <= sizeof(length) || text[sizeof(length)] != '{') return {{}, content};
  std::memcpy(&length, text.data(), sizeof(length));
  const size_t end = sizeof(length) + length;
  if (end >= text.size()) return {{}, content};
  return {text.substr(sizeof(length), length), content.slice(end, text.size() - end)};
}

Blob json_header_of(std::string_view json) {
  json = json.substr(0, json.find_last_not_of(" \t\r\n") + 1);
  const size_t padded = round_up(sizeof(int32_t) + json.size(), block) - sizeof(int32_t);
  if (!json.starts_with('{') || !json.ends_with('}') || !std::in_range<int32_t>(padded))
    throw argument_error("an engine's header must be a JSON object of less than 2 GiB");
  const auto length = std::bit_cast<std::array<char, sizeof(int32_t)>>(static_cast<int32_t>(padded));
  return Blob::copy_of(fmt::format("{}{}{}", std::string_view(length.data(), length.size()), json,
                                   std::string(padded - json.size(), ' ')));
}

std::vector<Blob> seal(std::vector<Blob> body, uint32_t version) {
  Header header = {
      .version = version, .file_bytes = block + boundaries(body).back(), .body_checksum = checksum_of(body)};
  std::ranges::copy(magic, header.start.begin());
  header.checksum = header.own_checksum();
  body.insert(body.begin(), blob_of(header));
  return body;
}

std::vector<Blob> pack(std::span<const Section> sections, uint32_t version) {
  std::vector<Blob> pieces;
  for (const Section& section : sections) {
    Frame frame = {boundaries(section.pieces).back()};
    ensure(section.name.size() < frame.name.size(), "the section name {} is too long", section.name);
    std::ranges::copy(section.name, frame.name.begin());
    pieces.push_back(blob_of(frame));
    pieces.insert(pieces.end(), section.pieces.begin(), section.pieces.end());
    pieces.push_back(Blob::copy_of(std::string(round_up(frame.bytes, block) - frame.bytes, '\0')));
  }
  return seal(std::move(pieces), version);
}

std::vector<Section> unpack(const Blob& content) {
  check_whole(content);
  std::vector<Section> sections;
  for (size_t offset = block; offset + block <= content.size();) {
    const auto frame = record_at<Frame>(content, offset);
    offset += block;
    if (frame.bytes > content.size() - offset)
      throw damaged("a section runs past the end of this engine file");
    sections.push_back({std::string(frame.name.begin(), std::ranges::find(frame.name, '\0')),
                        {content.slice(offset, frame.bytes)}});
    offset += round_up(frame.bytes, block);
  }
  return sections;
}

}  // namespace camshaft::engine
