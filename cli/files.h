#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace camshaft::cli {

/// The whole of a file or pipe.
std::string read_file(const std::filesystem::path& path);

/// Whether it is a .npy file that can be mapped. A pipe is left unread.
bool is_regular_npy(const std::filesystem::path& path);
/// Likewise for a JPEG or a PNG.
bool is_regular_picture(const std::filesystem::path& path);

/// Throws unless a file could be written at `path`. It changes nothing. `usual_name` is for a hint.
void require_writable_file(const std::filesystem::path& path, std::string_view usual_name = "model.engine");

/// The same, and throws if `path` is the model. `what` names the result, as in "trace".
void require_safe_result(const std::filesystem::path& path, const std::filesystem::path& model,
                         std::string_view what, std::string_view usual_name);

/// Makes the folder and its parents where they are missing, and checks that it can be written.
void prepare_folder(const std::filesystem::path& path);

}  // namespace camshaft::cli
