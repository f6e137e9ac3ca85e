#include "tensor_data.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "cli/files.h"
#include "cli/inputs.h"
#include "cli/tensor_file.h"
#include "cli/text.h"
#include "log.h"
#include "shapes.h"

namespace camshaft::camexec {
namespace {

Port at_shape(Port port, const Shape& shape) {
  port.has_rank = true;
  port.axes.clear();
  for (const int64_t size : shape) port.axes.push_back({.size = size, .usual = size});
  return port;
}

/// Before memory goes on a tensor that the engine would refuse.
void check_fit(const Port& input, const Shape& shape) {
  const auto fits = [](int64_t size, const Axis& axis) { return axis.size < 0 || axis.size == size; };
  const bool is_shape = std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
  if (is_shape && (!input.has_rank || std::ranges::equal(shape, input.axes, fits))) return;
  throw cli::bad_argument("input {} is to run as {}, but the engine takes {}", cli::in_quotes(input.name),
                          text_of(shape), describe(input))
      .hint("to run at several sizes, build with --minShapes and --maxShapes");
}

Tensor tensor_of_values(const Port& input, const Shape& values) {
  Tensor tensor(DType::i64, input.usual_shape());
  std::ranges::copy(values, tensor.values<int64_t>().begin());
  return tensor.converted(input.dtype);
}

/// From [0, 1) to trtexec's [-1, 1).
void centre_floats(Datum& datum) {
  auto* const tensor = std::get_if<Tensor>(&datum);
  if (tensor == nullptr || !is_float(tensor->dtype())) return;
  Tensor floats = tensor->converted(DType::f32);
  for (float& value : floats.values<float>()) value = 2 * value - 1;
  *tensor = floats.converted(tensor->dtype());
}

template <class Number>
void append_number(std::string& text, Number number) {
  if (std::isnan(number)) {
    text += "NaN";
  } else if (std::isinf(number)) {
    text += number > 0 ? "Infinity" : "-Infinity";
  } else {
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
}

template <class Number>
std::string join_numbers(const Tensor& tensor, std::string_view separator) {
  std::string text;
  for (const Number number : tensor.values<Number>()) {
    if (!text.empty()) text += separator;
    append_number(text, number);
  }
  return text;
}

}  // namespace

Datum read_tensor_file(const std::filesystem::path& path, Port port) {
  if (!port.has_rank) return cli::read_input_file(path, port).datum;
  const Shape shape = port.usual_shape();
  port = at_shape(std::move(port), shape);
  std::error_code unknown;
  if (port.is_sequence || file_size(path, unknown) != Tensor::borrow(port.dtype, shape, nullptr).bytes())
    return cli::read_input_file(path, port).datum;
  return cli::decode_raw(cli::read_file(path), port);
}

Data prepare_inputs(const Engine& engine, const Settings& settings) {
  std::vector<Port> ports = engine.inputs();
  for (const auto& [name, file] : settings.input_files) require_port("--loadInputs", name, ports, "input");
  Data given;
  for (Port& port : ports) {
    const std::optional<Shape> shape = shape_to_run(port, engine, settings);
    if (shape && is_shape_tensor(port, *shape)) {
      given[port.name] = tensor_of_values(port, *shape);
      info("Using the values {} for shape tensor {}", text_of(*shape), port.name);
    } else if (shape) {
      check_fit(port, *shape);
      port = at_shape(port, *shape);
    }
    if (const std::string* const file = find_named(settings.input_files, port.name)) {
      given[port.name] = read_tensor_file(parse_path(*file), port);
      info("Using values loaded from {} for input {}", *file, port.name);
    }
  }
  Data inputs = cli::with_random_inputs(given, ports);
  for (const Port& port : ports) {
    if (given.contains(port.name)) continue;
    centre_floats(inputs.at(port.name));
    info("Using random values for input {}", port.name);
  }
  for (const auto& [name, tensor] : list_tensors(inputs, ports))
    info("Input binding for {} with dimensions {} is created.", name, text_of(tensor.shape()));
  return inputs;
}

std::vector<NamedTensor> list_tensors(const Data& data, std::span<const Port> ports) {
  std::vector<NamedTensor> tensors;
  for (const Port& port : ports) {
    const Datum& datum = data.at(port.name);
    if (const auto* const tensor = std::get_if<Tensor>(&datum)) tensors.push_back({port.name, *tensor});
    const auto* const sequence = std::get_if<Sequence>(&datum);
    for (size_t k = 0; sequence != nullptr && k < sequence->size(); ++k)
      tensors.push_back({fmt::format("{}.{}", port.name, k), (*sequence)[k]});
  }
  return tensors;
}

std::string values_as_text(const Tensor& tensor, std::string_view separator) {
  if (tensor.dtype() == DType::f64) return join_numbers<double>(tensor, separator);
  if (tensor.dtype() == DType::u64) return join_numbers<uint64_t>(tensor, separator);
  return is_float(tensor.dtype()) ? join_numbers<float>(tensor.converted(DType::f32), separator)
                                  : join_numbers<int64_t>(tensor.converted(DType::i64), separator);
}

}  // namespace camshaft::camexec
