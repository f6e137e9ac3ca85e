#include "onnx/site.h"

#include <algorithm>

#include "onnx/tensor_data.h"

namespace camshaft::onnx {

Site::Site(Graph& graph, const NodeProto& node, Setting setting)
    : Builder(graph, {setting.name}),
      node_(node),
      setting_(std::move(setting)),
      inputs_read_(setting_.inputs.size()),
      attributes_read_(setting_.attributes.size()) {}

void Site::check_all_read() const {
  for (size_t i = 0; i < inputs_read_.size(); ++i)
    require(inputs_read_[i] || setting_.inputs[i] == nullptr, "the operator has no use for input {}", i);
  for (size_t i = 0; i < attributes_read_.size(); ++i) {
    if (!attributes_read_[i]) throw unsupported("attribute {}", in_quotes(setting_.attributes[i].first));
  }
}

Results Site::lower_as(Results (*lower)(Site&), std::vector<Value*> inputs, int64_t opset) {
  Setting setting = setting_;
  setting.inputs = std::move(inputs);
  setting.opset = opset;
  Site other(graph(), node_, std::move(setting));
  other.attributes_read_ = attributes_read_;
  Results results = lower(other);
  attributes_read_ = other.attributes_read_;
  return results;
}

Value* Site::optional_input(size_t index) {
  if (index >= setting_.inputs.size()) return nullptr;
  inputs_read_[index] = true;
  return setting_.inputs[index];
}

Value* Site::input(size_t index) {
  Value* value = optional_input(index);
  if (value == nullptr) throw model_error("input {} is missing", index);
  return value;
}

Value* Site::input(size_t index, int least_rank) {
  Value* value = input(index);
  require(value->rank() >= least_rank, "input {} needs at least {} axes, got {}", index, least_rank,
          value->type);
  return value;
}

Value* Site::index_input(size_t index) {
  Value* value = input(index);
  require(value->dtype() == DType::i64 || value->dtype() == DType::i32, "input {} must be i32 or i64, got {}",
          index, value->type);
  return value;
}

std::vector<Value*> Site::inputs() {
  std::vector<Value*> values = {input(0)};
  while (values.size() < setting_.inputs.size()) values.push_back(input(values.size()));
  return values;
}

std::optional<Integers> Site::integers_or_input(std::string_view name, size_t index) {
  if (has(name)) return integers(name);
  Value* value = optional_input(index);
  return value != nullptr ? std::optional(constants(value, name)) : std::nullopt;
}

const Attribute* Site::find(std::string_view name) {
  for (size_t i = 0; i < attributes_read_.size(); ++i) {
    if (setting_.attributes[i].first != name) continue;
    attributes_read_[i] = true;
    return setting_.attributes[i].second;
  }
  return nullptr;
}

template <class T>
const T& Site::single(std::string_view name, std::vector<T> Attribute::* member, std::string_view kind) {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) throw model_error("attribute {} is missing", in_quotes(name));
  require((attribute->*member).size() == 1, "attribute {} must be {}", in_quotes(name), kind);
  return (attribute->*member)[0];
}

bool Site::has(std::string_view name) { return find(name) != nullptr; }

void Site::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) find(name);
}

int64_t Site::integer(std::string_view name, std::optional<int64_t> fallback) {
  return fallback && !has(name) ? *fallback : single(name, &Attribute::integers, "an integer");
}

double Site::real(std::string_view name, std::optional<double> fallback) {
  return fallback && !has(name) ? *fallback : single(name, &Attribute::reals, "a float");
}

Integers Site::integers(std::string_view name, std::optional<Integers> fallback) {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) {
    if (!fallback) throw model_error("attribute {} is missing", in_quotes(name));
    return *std::move(fallback);
  }
  require(attribute->reals.empty() && attribute->texts.empty() && attribute->tensors.empty(),
          "attribute {} must be a list of integers", in_quotes(name));
  return attribute->integers;
}

std::vector<double> Site::reals(std::string_view name) {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) throw model_error("attribute {} is missing", in_quotes(name));
  require(attribute->integers.empty(), "attribute {} must be a list of floats", in_quotes(name));
  return {attribute->reals.begin(), attribute->reals.end()};
}

std::string_view Site::text(std::string_view name) { return single(name, &Attribute::texts, "a string"); }

std::vector<std::string_view> Site::texts(std::string_view name) {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) return {};
  require(attribute->integers.empty() && attribute->reals.empty(), "attribute {} must be a list of strings",
          in_quotes(name));
  return attribute->texts;
}

std::string_view Site::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view chosen = has(name) ? text(name) : *choices.begin();
  if (std::ranges::count(choices, chosen) == 0)
    throw unsupported("{} {} (the choices are {})", name, in_quotes(chosen), join(choices, ", "));
  return chosen;
}

DType Site::dtype(std::string_view name, std::optional<DType> fallback) {
  return fallback && integer(name, 0) == 0 ? *fallback : dtype_from(integer(name));
}

Tensor Site::tensor(std::string_view name) {
  return decode_tensor(single(name, &Attribute::tensors, "a tensor"), setting_.source);
}

Results Site::subgraph(std::string_view name, const std::vector<Value*>& inputs) {
  return setting_.lower_subgraph(single(name, &Attribute::graphs, "a graph"), inputs);
}

Value* Site::elementwise(const std::vector<Value*>& values, DType dtype,
                         const std::function<Expr(std::span<const Expr>)>& body) {
  Shape shape;
  for (const Value* value : values) shape = broadcast(shape, value->shape());
  return map({dtype, shape}, [&](Operands& in, const Indices& at) {
    std::vector<Expr> elements;
    elements.reserve(values.size());
    for (Value* value : values) elements.push_back(in.broadcast(value, at));
    return stored_as(body(elements), dtype);
  });
}

Value* Site::elementwise(Value* value, const std::function<Expr(const Expr&)>& body) {
  return map(value->type, [&](Operands& in, const Indices& at) {
    return stored_as(body(in.load(value, at)), value->dtype());
  });
}

Value* Site::expand(Value* value, const Shape& shape) {
  if (value->shape() == shape) return value;
  check_repeats(value, shape);
  return map({value->dtype(), shape},
             [&](Operands& in, const Indices& at) { return in.broadcast(value, at); });
}

int resolve_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(std::span<const int64_t> axes, int rank) {
  require(rank <= max_rank, "a tensor has {} axes, and the limit is {}", rank, max_rank);
  std::vector<int> resolved;
  for (const int64_t given : axes) {
    const int axis = resolve_axis(given, rank);
    require(std::ranges::count(resolved, axis) == 0, "axis {} comes twice in [{}]", axis, join(axes, ","));
    resolved.push_back(axis);
  }
  return resolved;
}

DType common_dtype(const std::vector<Value*>& values) {
  const DType dtype = values.front()->dtype();
  for (const Value* value : values) {
    if (value != nullptr && value->dtype() != dtype) {
      throw model_error("the inputs must have one element type, got {} and {}", dtype, value->dtype())
          .hint("put a Cast in front of one of them");
    }
  }
  return dtype;
}

Expr stored_as(const Expr& result, DType dtype) {
  return result.cast_to(is_float(dtype) ? arithmetic_type(dtype) : dtype);
}

}  // namespace camshaft::onnx
