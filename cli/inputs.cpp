#include "inputs.h"

#include <algorithm>
#include <array>
#include <optional>
#include <random>

#include "tensor_file.h"
#include "text.h"

namespace camshaft::cli {
namespace {

/// Lists what the model takes under `error`.
Error listing_inputs(Error error, const std::vector<Port>& ports) {
  if (ports.empty()) error.detail("the model takes no inputs");
  for (const Port& port : ports)
    error.detail(fmt::format("the model takes {}  {}", in_quotes(port.name), printable(describe(port))));
  return error;
}

Error unknown_input(std::string_view option, std::string_view name, const std::vector<Port>& ports) {
  return listing_inputs(bad_argument("{} names {}, but the model has no such input", option, in_quotes(name)),
                        ports);
}

/// The input called `name`, which may be in quotes, as trtexec wants names with colons to be.
const Port* find_port(std::string_view name, const std::vector<Port>& ports) {
  auto found = std::ranges::find(ports, name, &Port::name);
  const bool is_quoted = name.size() >= 2 && name.front() == name.back() && name.find_first_of("'\"") == 0;
  if (found == ports.end() && is_quoted)
    found = std::ranges::find(ports, name.substr(1, name.size() - 2), &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

/// Gives each null one of the inputs that nothing names, in order.
void assign_unnamed(std::vector<const Port*>& chosen, const std::vector<Port>& ports,
                    std::string_view option) {
  for (const Port& port : ports) {
    const auto uses = std::ranges::count(chosen, &port);
    if (uses > 1) throw bad_argument("{} is given twice for {}", option, in_quotes(port.name));
    const auto unnamed = std::ranges::find(chosen, nullptr);
    if (uses == 0 && unnamed != chosen.end()) *unnamed = &port;
  }
  if (chosen.size() > ports.size()) {
    throw listing_inputs(bad_argument("{} is given {}, but the model has {}", option,
                                      counted(chosen.size(), "time"), counted(ports.size(), "input")),
                         ports);
  }
}

bool file_exists(std::string_view path) {
  std::error_code unknown;
  return std::filesystem::exists(path, unknown);
}

struct InputArgument {
  const Port* port = nullptr;
  std::string_view file;
};

/// Names and paths may both hold "=", so this tries each one, and prefers a reading whose file exists.
InputArgument split_input(std::string_view text, const std::vector<Port>& ports) {
  std::optional<InputArgument> named;
  for (size_t at = text.find('='); at != std::string_view::npos; at = text.find('=', at + 1)) {
    const InputArgument reading{find_port(text.substr(0, at), ports), text.substr(at + 1)};
    if (reading.port != nullptr && (!named || file_exists(reading.file))) named = reading;
  }
  if (named && (file_exists(named->file) || !file_exists(text))) return *named;
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || file_exists(text)) return {nullptr, text};
  throw unknown_input("--input", text.substr(0, equals), ports);
}

/// The usual shape, except that an open axis takes the size that it has in an input that is given.
std::vector<int64_t> shape_beside(const Data& given, const Port& port, const std::vector<Port>& ports) {
  std::map<std::string, int64_t> known;
  for (const Port& other : ports) {
    const auto found = given.find(other.name);
    const Tensor* tensor = found != given.end() ? std::get_if<Tensor>(&found->second) : nullptr;
    for (size_t i = 0; tensor != nullptr && !other.is_optional && i < other.axes.size(); ++i) {
      if (!other.axes[i].name.empty()) known.emplace(other.axes[i].name, tensor->shape()[i]);
    }
  }
  std::vector<int64_t> shape = port.usual_shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (port.axes[i].size < 0 && known.contains(port.axes[i].name)) shape[i] = known[port.axes[i].name];
  }
  return shape;
}

/// Uses the generator's bits directly, because the standard distributions differ between libraries.
Tensor random_tensor(DType dtype, const std::vector<int64_t>& shape, std::mt19937& bits) {
  if (is_float(dtype)) {
    Tensor tensor(DType::f32, shape);
    for (float& value : tensor.values<float>()) value = static_cast<float>(bits() >> 8) * 0x1p-24F;
    return tensor.converted(dtype);
  }
  const bool is_byte = dtype == DType::u8 || dtype == DType::i8;
  Tensor tensor(is_byte ? dtype : DType::u8, shape);
  for (uint8_t& value : tensor.values<uint8_t>()) value = bits() >> (is_byte ? 24 : 31);
  return tensor.converted(dtype);
}

}  // namespace

Shapes resolve_shapes(const std::vector<ShapeArgument>& shapes, const std::vector<Port>& ports) {
  std::vector<const Port*> chosen;
  for (const auto& [name, range] : shapes) {
    chosen.push_back(name ? find_port(*name, ports) : nullptr);
    if (name && chosen.back() == nullptr) throw unknown_input("--shape", *name, ports);
  }
  assign_unnamed(chosen, ports, "--shape");
  Shapes resolved;
  for (size_t i = 0; i < shapes.size(); ++i) resolved[chosen[i]->name] = shapes[i].range;
  return resolved;
}

Data read_given_inputs(const Arguments& arguments, const std::vector<Port>& ports, Console& console) {
  std::vector<const Port*> chosen;
  std::vector<std::string_view> files;
  for (const std::string& text : arguments.inputs) {
    const auto [port, file] = split_input(text, ports);
    if (file.empty()) throw bad_argument("--input {} names no file", in_quotes(text));
    chosen.push_back(port);
    files.push_back(file);
  }
  assign_unnamed(chosen, ports, "--input");

  Data given;
  bool any_picture = false;
  for (size_t i = 0; i < files.size(); ++i) {
    const InputFile file = read_input_file(files[i], *chosen[i], arguments.pictures());
    given[chosen[i]->name] = file.datum;
    any_picture |= file.was_picture;
  }
  if (!any_picture && arguments.options.calibration.source.empty() && arguments.pictures() != Preprocessing())
    console.log(Severity::warning, "the picture options have no effect, because no input is a picture");
  return given;
}

void require_all_inputs(const Data& given, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    if (given.contains(port.name) || port.is_optional) continue;
    throw listing_inputs(bad_argument("input {} has no file", in_quotes(port.name)), ports)
        .hint("give --input NAME=FILE for each input");
  }
}

Data with_random_inputs(Data given, const std::vector<Port>& ports) {
  std::mt19937 bits;
  for (const Port& port : ports) {
    if (given.contains(port.name)) continue;
    if (!port.has_rank && !port.is_sequence && !port.is_optional) {
      throw bad_argument("input {} does not say how many axes it has", in_quotes(port.name))
          .hint("give its shape with --shape, or its data with --input");
    }
    const auto tensor = [&] { return random_tensor(port.dtype, shape_beside(given, port, ports), bits); };
    given.emplace(port.name, port.is_sequence ? Datum(Sequence{tensor(), tensor()}) : Datum(tensor()));
  }
  return given;
}

}  // namespace camshaft::cli
