#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "calibration/cache.h"
#include "engine/faults/cutter.h"
#include "engine/model_digest.h"
#include "engine/state.h"
#include "onnx/edit/encoding.h"
#include "onnx/edit/writer.h"
#include "onnx/node_order.h"

namespace camshaft::engine {
namespace {

constexpr std::string_view reducing_stage = "reducing the model";

/// Delta debugging: takes out ever shorter runs of nodes, until no single one can go.
class Reducer {
 public:
  Reducer(Cutter& cutter, Cutter::Piece whole) : cutter_(cutter), smallest_(std::move(whole)) {}

  void run() {
    Cutter::Nodes computing = smallest_.nodes;
    std::erase_if(computing, [&](size_t node) { return cutter_.is_constant(node); });
    if (computing != smallest_.nodes) try_keeping(computing);
    for (size_t run = smallest_.nodes.size(); run > 1;) {
      run = (std::min(run, smallest_.nodes.size()) + 1) / 2;
      // A few neighbouring culprits lie in two such runs at most, so a third could have gone.
      if (!remove_runs_of(run) && run >= 4 && smallest_.nodes.size() > 2 * run) builds_up_ = true;
    }
    while (remove_runs_of(1)) {
    }
  }

  [[nodiscard]] const Cutter::Piece& smallest() const { return smallest_; }

 private:
  /// From the end, so that of several faults the first is left.
  bool remove_runs_of(size_t run) {
    bool shrank = false;
    for (size_t end = smallest_.nodes.size(); end > 0; end -= std::min(end, run)) {
      Cutter::Nodes rest = smallest_.nodes;
      const auto last = rest.begin() + static_cast<ptrdiff_t>(end);
      rest.erase(last - static_cast<ptrdiff_t>(std::min(end, run)), last);
      shrank |= try_keeping(rest);
    }
    return shrank;
  }

  /// A piece that is merely a little off must not take the place of one that is far off, or gives NaN.
  bool try_keeping(const Cutter::Nodes& nodes) {
    if (!tried_.insert(nodes).second) return false;
    std::optional<Cutter::Piece> piece = cutter_.failing(nodes, reducing_stage);
    const Gravity present = smallest_.verdict.gravity;
    const Gravity sought = builds_up_ && present == Gravity::gross ? Gravity::slight : present;
    if (!piece || piece->verdict.gravity < sought) return false;
    smallest_ = *std::move(piece);
    return true;
  }

  Cutter& cutter_;
  Cutter::Piece smallest_;
  std::set<Cutter::Nodes> tried_;
  bool builds_up_ =
      false;  // Only many nodes together are far off, so a slight failure is all there is to find.
};

/// Writes STEM_0.pb and so on, and removes those that an earlier, longer list left.
void write_numbered(const std::filesystem::path& folder, std::string_view stem,
                    const std::vector<Port>& ports, const Data& data) {
  const auto file = [&](size_t k) { return folder / fmt::format("{}_{}.pb", stem, k); };
  for (size_t k = 0; k < ports.size(); ++k) {
    const auto found = data.find(ports[k].name);
    write_file_atomically(file(k), std::array{onnx::blob_of(onnx::encode_datum(
                                       found != data.end() ? found->second : Datum(), ports[k]))});
  }
  std::error_code unknown;
  for (size_t k = ports.size(); std::filesystem::remove(file(k), unknown);) ++k;
}

void write_piece(const Cutter::Piece& piece, const std::filesystem::path& path) {
  const std::filesystem::path folder = reduced_data_folder(path);
  std::error_code fault;
  std::filesystem::create_directory(folder, fault);
  if (fault) throw file_error("cannot make the folder: {}", fault.message()).within(folder.string());
  write_numbered(folder, "input", piece.engine.inputs(), piece.test.inputs);
  write_numbered(folder, "output", piece.engine.outputs(), piece.test.expected);
  onnx::write_model(path, piece.engine.state().origin.source, onnx::Weights::inside);
}

/// Writes the scales as a cache for the model at `path`, and gives its place.
std::filesystem::path write_scales(const std::string& scales, const std::filesystem::path& path) {
  calibration::Cache cache = calibration::Cache::parse(scales);
  if (std::optional<calibration::Provenance> made = cache.provenance) {
    made->model = model_digest(onnx::open_source(path, map_file(path)));
    cache = calibration::Cache::of(cache.ranges, *made);
  }
  std::filesystem::path file = reduced_data_folder(path) / "calibration.cache";
  write_file_atomically(file, std::array{Blob::copy_of(cache.text)});
  return file;
}

Options options_behind(const Engine& engine) {
  const Recipe& recipe = engine.state().origin.recipe;
  Options options = {.device = engine.device(),
                     .precision = engine.precision(),
                     .layer_precisions = overrides_in_effect(recipe.layer_precisions, engine),
                     .memory = recipe.memory};
  if (recipe.newest_kernels != Recipe().newest_kernels) options.newest_kernels = recipe.newest_kernels;
  return options;
}

}  // namespace
}  // namespace camshaft::engine

namespace camshaft {

std::filesystem::path reduced_data_folder(const std::filesystem::path& path) {
  return path.parent_path() / (path.stem().string() + "_data");
}

std::optional<Reduced> reduce(const Engine& engine, const Case& test, const std::filesystem::path& path,
                              const Options& options) {
  const engine::Workshop workshop(engine, options);
  onnx::require_apart(path, workshop.origin().source);
  engine::Cutter cutter(workshop, test);
  std::optional<engine::Cutter::Piece> whole = cutter.failing(cutter.nodes(), engine::reducing_stage);
  if (!whole) return std::nullopt;

  Reduced reduced = {.nodes_before = cutter.graph().nodes.size()};
  engine::Reducer reducer(cutter, *std::move(whole));
  try {
    reducer.run();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::cancelled) throw;
    reduced.was_stopped = true;
  }
  const engine::Cutter::Piece& smallest = reducer.smallest();
  engine::write_piece(smallest, path);
  for (const size_t node : smallest.nodes) reduced.nodes.push_back(onnx::node_name(cutter.graph(), node));
  reduced.builds = cutter.builds();
  reduced.fault = smallest.verdict.fault;
  reduced.options = engine::options_behind(smallest.engine);
  if (const std::string scales = engine.calibration_cache(); !scales.empty())
    reduced.options.calibration.source = engine::write_scales(scales, path);
  return reduced;
}

}  // namespace camshaft
