// The files that `camshaft run` writes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "camshaft/engine.h"

namespace camshaft::cli {

struct OutputFile {
  std::filesystem::path path;  // Empty if the output holds no tensor.
  std::string name;
  Datum content;
};

/// Runs once, with the outputs mapped from their files where that can be done. Each tensor of a sequence gets
/// a file of its own. No file in `folder` changes until all of them are ready.
std::vector<OutputFile> run_into_folder(const Engine& engine, const Data& inputs,
                                        const std::filesystem::path& folder);

}  // namespace camshaft::cli
