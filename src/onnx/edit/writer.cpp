#include "onnx/edit/writer.h"

#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/numeric.h"
#include "base/text.h"
#include "onnx/edit/encoding.h"
#include "onnx/tensor_data.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

namespace fs = std::filesystem;

enum class Message : uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor };

/// The fields of onnx.proto on the way to tensors.
std::optional<Message> message_in(Message outer, uint32_t field) {
  using enum Message;
  static const std::map<std::pair<Message, uint32_t>, Message> inner = {{{model, 7}, graph},
                                                                        {{model, 25}, function},
                                                                        {{function, 7}, node},
                                                                        {{function, 11}, attribute},
                                                                        {{graph, 1}, node},
                                                                        {{graph, 5}, tensor},
                                                                        {{graph, 15}, sparse_tensor},
                                                                        {{node, 5}, attribute},
                                                                        {{attribute, 5}, tensor},
                                                                        {{attribute, 6}, graph},
                                                                        {{attribute, 10}, tensor},
                                                                        {{attribute, 11}, graph},
                                                                        {{attribute, 22}, sparse_tensor},
                                                                        {{sparse_tensor, 1}, tensor},
                                                                        {{sparse_tensor, 2}, tensor}};
  const auto found = inner.find({outer, field});
  return found != inner.end() ? std::optional(found->second) : std::nullopt;
}

using TensorChange = std::function<std::string(const TensorProto&)>;

std::string with_tensors_changed(std::string_view message, Message kind, const TensorChange& change) {
  if (kind == Message::tensor) return change(parse_tensor(message));
  Encoded result;
  each_whole_field(message, [&](const Field& field, std::string_view whole) {
    if (const std::optional<Message> inner = message_in(kind, field.number())) {
      result.bytes(field.number(), with_tensors_changed(field.bytes(), *inner, change));
    } else {
      result.verbatim(whole);
    }
  });
  return std::move(result).str();
}

Encoded header_of(const TensorProto& tensor) {
  constexpr uint32_t raw_data = 9;
  constexpr uint32_t external_data = 13;
  constexpr uint32_t data_location = 14;
  return without_fields(tensor.message, {raw_data, external_data, data_location});
}

Blob data_of(const TensorProto& tensor, const Source& source) {
  if (tensor.is_external) return raw_data_of(decode_tensor(tensor, source));
  return {std::as_bytes(std::span(tensor.raw_data.value_or(""))), source.model.owner};
}

bool fits_in_one_file(const Source& source) {
  constexpr size_t most_bytes = (size_t{2} << 30) - (size_t{1} << 20);
  size_t bytes = source.model.size();
  with_tensors_changed(source.model.text(), Message::model, [&](const TensorProto& tensor) {
    if (tensor.is_external) bytes += data_of(tensor, source).size();
    return std::string();
  });
  return bytes <= most_bytes;
}

/// The file beside a model, which is begun only if some tensor goes into it.
class DataFile {
 public:
  explicit DataFile(fs::path model) : model_(std::move(model)) {}

  /// The tensor, with its elements in here.
  std::string take(const TensorProto& tensor, const Blob& data) {
    static constexpr std::array<std::byte, 64> padding{};
    if (!draft_) begin();
    const size_t offset = round_up(size_, padding.size());
    draft_->append(std::span(padding).first(offset - size_));
    draft_->append(data.bytes);
    size_ = offset + data.size();
    return with_external_data(header_of(tensor), data_path_for(model_).filename().string(), offset,
                              data.size());
  }

  /// Whether there was anything to write.
  bool commit() {
    if (draft_) draft_->commit(Durability::flushed);
    return draft_.has_value();
  }

 private:
  void begin() {
    if (std::error_code unknown; fs::is_other(model_, unknown)) {
      throw file_error("the model needs a file of weights beside it, and this is no ordinary file")
          .within(model_.string());
    }
    draft_.emplace(data_path_for(model_));
  }

  fs::path model_;
  std::optional<DraftFile> draft_;
  size_t size_ = 0;
};

}  // namespace

fs::path data_path_for(const fs::path& path) { return path.string() + ".data"; }

void require_apart(const fs::path& path, const Source& source) {
  std::vector<fs::path> read = {source.name};
  for (const ExternalFile& file : source.external_files)
    read.push_back(read[0].parent_path() / file.location);
  for (const fs::path& written : {path, data_path_for(path)}) {
    for (const fs::path& each : read) {
      if (std::error_code unknown; !fs::equivalent(written, each, unknown)) continue;
      throw argument_error("this is {}, which would be overwritten",
                           each == read[0] ? "the model itself" : "where the model keeps its weights")
          .within(written.string())
          .hint("choose another name for the output");
    }
  }
}

std::vector<fs::path> write_model(const fs::path& path, const Source& source, Weights weights) {
  // ONNX's shape inference reads no external data, and what it needs is smaller than this.
  constexpr size_t least_external_bytes = 1024;
  const bool fits = fits_in_one_file(source);
  DraftFile model(path);
  DataFile data_file(path);
  const std::string message =
      with_tensors_changed(source.model.text(), Message::model, [&](const TensorProto& tensor) {
        const Blob data = data_of(tensor, source);
        const bool goes_outside = !fits || (tensor.is_external && weights == Weights::external);
        if (goes_outside && data.size() >= least_external_bytes) return data_file.take(tensor, data);
        return tensor.is_external ? with_raw_data(header_of(tensor), data) : std::string(tensor.message);
      });
  model.append(std::as_bytes(std::span(message)));

  std::vector<fs::path> written = {path};
  if (data_file.commit()) written.push_back(data_path_for(path));
  model.commit(Durability::flushed);
  return written;
}

}  // namespace camshaft::onnx
