#include "output_files.h"

#include <algorithm>
#include <map>

#include "camshaft/media.h"
#include "camshaft/npy_file.h"
#include "text.h"

namespace camshaft::cli {
namespace {

namespace fs = std::filesystem;

using Drafts = std::map<fs::path, NpyDraft>;

fs::path tensor_path(const fs::path& folder, size_t output) {
  return folder / fmt::format("output_{}.npy", output);
}

fs::path member_path(const fs::path& folder, size_t output, size_t member) {
  return folder / fmt::format("output_{}_{}.npy", output, member);
}

bool is_plain_tensor(const Port& port) { return port.has_rank && !port.is_sequence && !port.is_optional; }

/// Has the engine write into the files themselves, in the types that NumPy has.
Data run_into_drafts(const Engine& engine, const Data& inputs, const fs::path& folder, Drafts& drafts) {
  Data results;
  Context context = engine.create_context();
  for (const auto& [name, datum] : inputs) context.set_input(name, std::get<Tensor>(datum));
  for (size_t k = 0; const Port& port : engine.outputs()) {
    context.set_output_allocator(
        port.name, [&, path = tensor_path(folder, k++)](std::span<const int64_t> sizes, size_t) {
          const std::vector<int64_t> shape(sizes.begin(), sizes.end());
          Tensor tensor =
              npy_type(port.dtype) == port.dtype
                  ? drafts.insert_or_assign(path, NpyDraft(path, port.dtype, shape)).first->second.tensor()
                  : Tensor(port.dtype, shape);
          results[port.name] = tensor;
          return tensor.data();
        });
  }
  context.enqueue();
  context.synchronize();
  return results;
}

NpyDraft draft_of(const fs::path& path, const Tensor& tensor) {
  const NpyDraft draft(path, tensor.dtype(), tensor.shape());
  const Tensor elements = tensor.converted(npy_type(tensor.dtype()));
  std::copy_n(elements.data(), elements.bytes(), draft.tensor().data());
  return draft;
}

/// An earlier run may have given a longer sequence or a full optional, whose files would pass for this run's.
void remove_stale_files(const fs::path& folder, const std::vector<Port>& ports, const Data& results) {
  for (size_t k = 0; k < ports.size(); ++k) {
    const Datum& result = results.at(ports[k].name);
    if (ports[k].is_sequence) {
      const auto* sequence = std::get_if<Sequence>(&result);
      size_t j = sequence != nullptr ? sequence->size() : 0;
      while (fs::remove(member_path(folder, k, j))) ++j;
    } else if (!std::holds_alternative<Tensor>(result)) {
      fs::remove(tensor_path(folder, k));
    }
  }
}

std::vector<OutputFile> output_files(const fs::path& folder, const std::vector<Port>& ports,
                                     const Data& results) {
  std::vector<OutputFile> files;
  for (size_t k = 0; k < ports.size(); ++k) {
    const std::string name = in_quotes(ports[k].name);
    const Datum& result = results.at(ports[k].name);
    const auto* sequence = std::get_if<Sequence>(&result);
    if (std::holds_alternative<Tensor>(result)) {
      files.push_back({tensor_path(folder, k), name, result});
    } else if (sequence == nullptr || sequence->empty()) {
      files.push_back({{}, name, result});
    }
    for (size_t j = 0; sequence != nullptr && j < sequence->size(); ++j)
      files.push_back({member_path(folder, k, j), fmt::format("{}[{}]", name, j), (*sequence)[j]});
  }
  return files;
}

}  // namespace

std::vector<OutputFile> run_into_folder(const Engine& engine, const Data& inputs, const fs::path& folder) {
  Drafts drafts;
  const bool can_bind = std::ranges::all_of(engine.inputs(), is_plain_tensor) &&
                        std::ranges::all_of(engine.outputs(), is_plain_tensor);
  const Data results = can_bind ? run_into_drafts(engine, inputs, folder, drafts) : engine.run_data(inputs);
  std::vector<OutputFile> files = output_files(folder, engine.outputs(), results);
  for (const auto& [path, name, content] : files) {
    if (!path.empty() && !drafts.contains(path))
      drafts.emplace(path, draft_of(path, std::get<Tensor>(content)));
  }
  remove_stale_files(folder, engine.outputs(), results);
  for (auto& [path, draft] : drafts) draft.commit();
  return files;
}

}  // namespace camshaft::cli
