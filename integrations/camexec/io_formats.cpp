#include "io_formats.h"

#include "cli/text.h"

namespace camshaft::camexec {
namespace {

bool is_real(DType dtype) { return is_float(dtype) && size_of(dtype) > 1; }

bool is_index(DType dtype) { return dtype == DType::i32 || dtype == DType::i64; }

/// Bytes would need a scale, which the flag does not give.
bool are_alike(DType a, DType b) { return (is_real(a) && is_real(b)) || (is_index(a) && is_index(b)); }

}  // namespace

PortTypes changed_types(std::span<const IoFormat> formats, std::span<const Port> ports,
                        std::string_view side) {
  const std::string flag = fmt::format("--{}IOFormats", side);
  if (formats.size() > 1 && formats.size() != ports.size()) {
    throw cli::bad_argument("there are {} formats for {}", formats.size(), cli::counted(ports.size(), side))
        .within(flag)
        .hint("give one for all, or one for each in the model's order");
  }
  PortTypes types;
  for (size_t k = 0; k < ports.size() && !formats.empty(); ++k) {
    const IoFormat& format = formats[formats.size() > 1 ? k : 0];
    const Port& port = ports[k];
    const auto refusal = [&](std::string_view reason) {
      return cli::bad_argument("{} {} cannot be {}: {}", side, cli::in_quotes(port.name), format.text, reason)
          .within(flag);
    };
    if (!format.allows_row_major)
      throw refusal("Camshaft's inputs and outputs are dense and row-major").hint("give chw");
    if (!format.dtype || format.dtype == port.dtype) continue;
    if (!are_alike(*format.dtype, port.dtype)) {
      throw refusal(fmt::format("it is {} in the model", type_name(port.dtype)))
          .hint(
              "fp32, fp16 and bf16 can stand for each other, and so can int32 and int64; give a format for "
              "each tensor, or export the model with the type that you want");
    }
    types[port.name] = *format.dtype;
  }
  return types;
}

}  // namespace camshaft::camexec
