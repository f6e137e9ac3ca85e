// What `inspect --html` writes.
#pragma once

#include <string>
#include <string_view>

namespace camshaft::cli {

/// The files of cli/page as one, which the build embeds.
std::string_view page_template();

/// `report` is JSON.
std::string page_with(std::string_view report);

}  // namespace camshaft::cli
