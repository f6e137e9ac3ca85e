// The tensors that go into a run, and those that come out.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "camshaft/engine.h"
#include "settings.h"

namespace camshaft::camexec {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Raw bytes if the file has just the size for `port`'s usual shape, and else whatever `camshaft run` reads.
Datum read_tensor_file(const std::filesystem::path& path, Port port);

/// A value for every input: from --loadInputs, from a shape flag if it is a shape tensor, or random.
Data prepare_inputs(const Engine& engine, const Settings& settings);

/// In the order of `ports`. Tensor J of a sequence is called NAME.J, and an empty optional is left out.
std::vector<NamedTensor> list_tensors(const Data& data, std::span<const Port> ports);

/// Each element in the fewest digits that read back exactly, with JavaScript's words for what is not finite.
std::string values_as_text(const Tensor& tensor, std::string_view separator);

}  // namespace camshaft::camexec
