#include "onnx/edit/editor.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "onnx/edit/encoding.h"
#include "onnx/edit/fields.h"
#include "onnx/node_order.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

using NameSet = std::unordered_set<std::string_view>;
using Declarations = std::unordered_map<std::string_view, std::string_view>;

/// Before it, each initializer had to be an input too.
constexpr int64_t first_ir_with_constants = 4;

template <class Named>
NameSet names_of(const std::vector<Named>& items) {
  NameSet names;
  for (const Named& item : items) names.insert(item.name);
  return names;
}

class GraphEditor {
 public:
  /// `graph` was parsed from `message`. `files` gains the large constants.
  GraphEditor(std::string_view message, const GraphProto& graph, const Edits& edits,
              std::vector<ExternalFile>& files)
      : former_(graph), edits_(edits), files_(files), supplied_(names_of(edits.inputs)) {
    each_whole_field(message, [&](const Field& field, std::string_view whole) { take(field, whole); });
    declared_.insert(given_.begin(), given_.end());
    given_.insert(declared_.begin(), declared_.end());
    for (const auto& [name, tensor] : edits.constants) supplied_.insert(name);
    find_what_stays();
  }

  std::string finish() && {
    for (const size_t index : order_) result_.bytes(node_field, node(index));
    add_initializers();
    add_inputs();
    for (const ValueInfo& output : outputs()) {
      result_.bytes(output_field,
                    declaration(edits_.outputs.empty() ? ValueInfo{output.name} : output, declared_));
    }
    add_value_infos();
    return std::move(result_).str();
  }

 private:
  void take(const Field& field, std::string_view whole) {
    switch (field.number()) {
      case node_field: nodes_.push_back(field.bytes()); break;
      case initializer_field:
      case sparse_initializer_field: initializers_.push_back(whole); break;
      case value_info_field:
        value_infos_.push_back(field.bytes());
        declared_.emplace(last_field(field.bytes(), value_name_field), field.bytes());
        break;
      case input_field: given_[last_field(field.bytes(), value_name_field)] = field.bytes(); break;
      case output_field: declared_[last_field(field.bytes(), value_name_field)] = field.bytes(); break;
      default: result_.verbatim(whole);
    }
  }

  [[nodiscard]] const std::vector<ValueInfo>& outputs() const {
    return edits_.outputs.empty() ? former_.outputs : edits_.outputs;
  }

  void find_what_stays() {
    GraphProto cut = former_;
    cut.outputs = outputs();
    for (const std::string_view name : supplied_) cut.inputs.push_back({name});
    for (NodeProto& node : cut.nodes) {
      made_.insert(node.outputs.begin(), node.outputs.end());
      std::erase_if(node.outputs, [&](std::string_view name) { return supplied_.contains(name); });
    }
    order_ = live_nodes(cut);
    read_ = names_of(cut.outputs);
    for (const size_t index : order_)
      std::ranges::copy(names_read(cut.nodes[index]), std::inserter(read_, read_.end()));
  }

  /// A node stays for the sake of one output even if another now comes from elsewhere.
  [[nodiscard]] std::string name_for_output(std::string_view output) const {
    std::string name(output);
    while (supplied_.contains(name) || (name != output && (made_.contains(name) || read_.contains(name))))
      name += "_unused";
    return name;
  }

  [[nodiscard]] std::string node(size_t index) const {
    Encoded node;
    each_whole_field(nodes_[index], [&](const Field& field, std::string_view whole) {
      if (field.number() == node_output_field) {
        node.bytes(node_output_field, name_for_output(field.bytes()));
      } else {
        node.verbatim(whole);
      }
    });
    if (edits_.names_nodes && former_.nodes[index].name.empty())
      node.bytes(node_name_field, node_name(former_, index));
    return std::move(node).str();
  }

  void add_initializers() {
    constexpr size_t most_inline_bytes = size_t{64} << 10;
    for (size_t k = 0; k < initializers_.size(); ++k) {
      const std::string_view name = former_.initializers[k].name;
      if (read_.contains(name) && !supplied_.contains(name)) result_.verbatim(initializers_[k]);
    }
    for (const auto& [name, tensor] : edits_.constants) {
      if (!read_.contains(name)) continue;
      const Blob data = raw_data_of(tensor);
      if (data.size() <= most_inline_bytes) {
        result_.bytes(initializer_field, with_raw_data(tensor_header(name, tensor), data));
        continue;
      }
      // No real file has such a name.
      const std::string location = '\0' + std::to_string(files_.size());
      files_.push_back({location, data});
      result_.bytes(initializer_field,
                    with_external_data(tensor_header(name, tensor), location, 0, data.size()));
    }
  }

  void add_inputs() {
    const NameSet initialized = names_of(former_.initializers);
    std::vector<ValueInfo> inputs;
    for (const ValueInfo& input : former_.inputs) {
      const bool is_default = initialized.contains(input.name) && !supplied_.contains(input.name);
      if (!is_default || (edits_.constants.empty() && read_.contains(input.name)))
        inputs.push_back({input.name});
    }
    for (const ValueInfo& input : edits_.inputs) {
      const auto same = std::ranges::find(inputs, input.name, &ValueInfo::name);
      (same != inputs.end() ? *same : inputs.emplace_back()) = input;
    }
    for (const ValueInfo& input : inputs) {
      if (read_.contains(input.name) || !edits_.drops_unread_inputs)
        result_.bytes(input_field, declaration(input, given_));
    }
  }

  void add_value_infos() {
    const NameSet results = names_of(outputs());
    std::unordered_map<std::string_view, const ValueInfo*> restated;
    for (const ValueInfo& info : edits_.descriptions) restated.emplace(info.name, &info);
    for (const std::string_view message : value_infos_) {
      const std::string_view name = last_field(message, value_name_field);
      if (!read_.contains(name) || supplied_.contains(name) || results.contains(name)) continue;
      result_.bytes(value_info_field,
                    restated.contains(name) ? declaration(*restated[name], declared_) : message);
    }
  }

  static std::string declaration(const ValueInfo& info, const Declarations& former) {
    const auto found = former.find(info.name);
    std::string message = found != former.end() ? std::string(found->second)
                                                : Encoded().bytes(value_name_field, info.name).str();
    if (info.element_type == 0) return message;
    return without_fields(message, {value_type_field}).bytes(value_type_field, encode_type(info)).str();
  }

  const GraphProto& former_;
  const Edits& edits_;
  std::vector<ExternalFile>& files_;

  // The former graph's messages.
  std::vector<std::string_view> nodes_;
  std::vector<std::string_view> initializers_;  // As whole fields, since they are of two kinds.
  std::vector<std::string_view> value_infos_;
  // These differ only for an input that is an output too.
  Declarations given_;
  Declarations declared_;

  NameSet supplied_;  // By the edits.
  NameSet made_;      // By any of the former nodes.
  NameSet read_;      // By the nodes that stay, or as outputs.
  std::vector<size_t> order_;
  Encoded result_;
};

}  // namespace

std::vector<std::string_view> described_tensors(const Source& source) {
  std::vector<std::string_view> names;
  each_field(last_field(source.model.text(), graph_field), [&](const Field& field) {
    if (field.number() == value_info_field) names.push_back(last_field(field.bytes(), value_name_field));
  });
  return names;
}

Source edited(const Source& source, const Edits& edits) {
  const std::string_view bytes = source.model.text();
  const ModelProto model = parse_model(bytes);
  Source result = source;
  Encoded message;
  each_whole_field(bytes, [&](const Field& field, std::string_view whole) {
    if (field.number() == ir_version_field && !edits.constants.empty()) {
      message.integer(ir_version_field, std::max(field.integer(), first_ir_with_constants));
    } else if (field.number() != graph_field) {
      message.verbatim(whole);
    }
  });
  message.bytes(
      graph_field,
      GraphEditor(last_field(bytes, graph_field), model.graph, edits, result.external_files).finish());
  result.model = blob_of(std::move(message).str());
  return result;
}

}  // namespace camshaft::onnx
