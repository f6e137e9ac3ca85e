#pragma once

#include <span>
#include <string_view>

#include "camshaft/port_types.h"
#include "grammar.h"

namespace camshaft::camexec {

/// The types that `formats` change among `ports`, which are the model's of one `side`: "input" or "output".
/// Throws if one asks for more than a cast between floats, or between int32 and int64.
PortTypes changed_types(std::span<const IoFormat> formats, std::span<const Port> ports,
                        std::string_view side);

}  // namespace camshaft::camexec
