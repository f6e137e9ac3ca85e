#include "engine/builder.h"

#include <algorithm>

#include "base/bulk_copy.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/host_memory.h"
#include "engine/interface.h"
#include "engine/node_names.h"
#include "engine/precisions.h"
#include "engine/sensitivity.h"
#include "engine/untied_engine.h"
#include "flow/variants.h"
#include "tiling/tiled_plan.h"

namespace camshaft::engine {
namespace {

Origin with_options(Origin origin, const Options& options) {
  origin.recipe = origin.recipe.with(options);
  for (const auto& [key, value] : options.metadata) origin.metadata[key] = value;
  return origin;
}

/// Exporters overwrite a model in place, which would change the weights under an engine that still mapped it.
void detach_from_files(onnx::Source& source) {
  source.model = bulk_copy_of(source.model);
  for (onnx::ExternalFile& file : source.external_files) file.content = bulk_copy_of(file.content);
}

/// Empty for a model that gets the number of an input's axes from its options.
Signature inputs_if_declared(const onnx::Source& source) {
  try {
    return onnx::declared_inputs(source).given;
  } catch (const Error&) {
    return {};
  }
}

/// At the usual sizes.
size_t port_bytes(const Signature& signature) {
  const Sizes sizes = signature.usual_sizes();
  size_t bytes = 0;
  for (const std::span ports : {std::span(signature.inputs), std::span(signature.outputs)}) {
    for (const auto& [name, type] : ports)
      bytes += std::max<int64_t>(product(type.shape).evaluate(sizes), 0) * size_of(type.dtype);
  }
  return bytes;
}

std::string fingerprint_of(const flow::Segment& segment) { return digest_of(segment.graph.str()).str(); }

}  // namespace

Builder::Builder(const std::filesystem::path& path, Accept accept, const Options& options, GpuAccess gpu)
    : Builder(read_model_file(path, accept, Reporter(options)), options, std::move(gpu)) {}

Builder::Builder(ModelFile file, const Options& options, GpuAccess gpu)
    : options_(options),
      reporter_(options),
      file_(std::move(file)),
      state_{.origin = with_options(file_.origin, options)},
      device_(options, state_.origin.recipe.newest_kernels, std::move(gpu)),
      plugins_(std::make_shared<plugin::Plugins>(options.plugins, file_.origin.source)) {
  plugins_->check_covers(file_.origin.metadata, file_.origin.source.name);
  plugins_->record_in(state_.origin.metadata);
}

Engine Builder::build() && {
  Origin& origin = state_.origin;
  reporter_.progress("reading the model", 0, 1);
  if (!file_.is_engine) detach_from_files(origin.source);
  file_ = {};
  // Importing comes first, so that a bad model is reported before a slow driver has started.
  onnx::Imported imported = import_model(reporter_);
  origin.metadata.merge(imported.metadata);
  reporter_.progress("reading the model", 1, 1);
  settle_precisions(imported);
  if (calibrator_.has_data()) imported = import_model(Reporter::silent());
  compile(std::move(imported));
  return Engine(finish());
}

void Builder::settle_precisions(onnx::Imported& model) {
  Origin& origin = state_.origin;
  Recipe& recipe = origin.recipe;
  const NodeNames names =
      recipe.max_error || !options_.layer_precisions.empty() ? NodeNames::of(model) : NodeNames();
  names.check(options_.layer_precisions, reporter_);
  calibrator_.settle_scales(model, origin);
  if (!recipe.needs_scales() || !recipe.max_error || recipe.lifted) return;

  Options quiet = calibrator_.draft_options();
  quiet.on_progress = nullptr;
  const auto build = [&](const Recipe& trial) {
    ModelFile file = {.origin = {origin.source, trial, origin.metadata}, .is_engine = true};
    return Builder(std::move(file), quiet).build_draft([](onnx::Imported& /*as it is*/) {});
  };
  const auto feed = [&](const auto& visit, std::string_view stage) {
    calibrator_.for_each_batch(visit, stage);
  };
  recipe.lifted = find_layers_to_lift(recipe, names.products, {build, feed}, reporter_);
}

Engine Builder::build_as_settled() && {
  compile(import_model(reporter_));
  return Engine(finish());
}

Engine Builder::build_draft(const std::function<void(onnx::Imported&)>& change) && {
  onnx::Imported imported = import_model(reporter_);
  change(imported);
  device_.forgo_timing();
  // A draft's caller is the build itself, which has samples and results, and what it gathers from each.
  const size_t held =
      2 * port_bytes(imported.program ? imported.interface.given : imported.graph.signature());
  compile(std::move(imported), held);
  return Engine(finish());
}

std::shared_ptr<const Engine::State> Builder::build_untied(std::span<const GivenType> inputs) && {
  onnx::Imported imported = import_model(reporter_, onnx::Axes::apart);
  std::ignore = (imported.program ? imported.interface.given : imported.graph.signature()).bind(inputs);
  compile(std::move(imported));
  return finish();
}

void Builder::compile(onnx::Imported imported, size_t held) {
  settle_on(device_.for_compiling());
  budget_.hold_on_host(held);
  announce();
  try {
    if (imported.program) {
      compile(*std::move(imported.program), std::move(imported.interface));
    } else {
      compile(std::move(imported.graph));
    }
  } catch (Error& error) {
    if (error.kind() != Error::Kind::cancelled) error.within(state_.origin.source.name);
    throw;
  }
}

Engine Builder::load() && {
  if (!file_.is_engine) return std::move(*this).build();
  std::optional<std::string> objection = objection_to_options();
  if (objection->empty()) objection = calibrator_.objection_to_scales(state_.origin);
  if (objection->empty()) objection = try_restoring();
  if (!objection) {
    announce();
    return Engine(finish());
  }
  if (!objection->empty())
    reporter_.warn("{} {}; planning again from the model inside it", file_.origin.source.name, *objection);
  state_.plans.clear();
  return std::move(*this).build();
}

std::string Builder::objection_to_options() const {
  const Recipe& stored = file_.origin.recipe;
  const Recipe& wanted = state_.origin.recipe;
  Signature signature;
  if (file_.plan && file_.plan->stamp.is_current()) {
    signature = file_.plan->summary.signature;
  } else if (wanted.shapes != stored.shapes) {
    signature = inputs_if_declared(file_.origin.source);
  }
  const std::vector<std::string> differences = stored.differences(wanted, signature);
  return differences.empty() ? "" : "was built with " + join(differences, ", and ");
}

std::string Builder::objection_to_memory() const {
  const MemoryReport& report = file_.plan->summary.memory;
  const auto in_bytes = [](size_t bytes) { return format_bytes(static_cast<double>(bytes)); };
  if (!budget_.admits(report))
    return fmt::format("holds a plan that takes {}, but there is room for {}", in_bytes(report.total()),
                       in_bytes(budget_.bytes()));
  // More memory may buy a faster plan.
  const std::optional<size_t> former = file_.origin.recipe.memory;
  if (!report.tiling.empty() && budget_.was_given() && budget_.bytes() > former.value_or(report.total()))
    return fmt::format("was tiled to fit in less than {}", in_bytes(budget_.bytes()));
  return "";
}

std::optional<std::string> Builder::try_restoring() {
  if (!file_.plan) {
    device_.for_compiling();
    return device_.is_cpu() ? "" : "was built for the CPU";  // A plan for the CPU is never stored.
  }
  const Stamp& stamp = file_.plan->stamp;
  if (!stamp.is_current()) {
    return fmt::format("was planned by another release of Camshaft ({}, plan format {})",
                       in_quotes(stamp.release), stamp.plan_format);
  }
  settle_on(device_.for_restoring());
  const plan::Device& here = state_.backend->device();
  if (stamp.fingerprint != here.fingerprint) {
    return fmt::format("was planned for {}, not for this {}", in_quotes(stamp.device_name),
                       device_.is_cpu() ? "CPU" : here.name);
  }
  if (std::string objection = objection_to_memory(); !objection.empty()) return objection;
  ByteReader reader(file_.plan->backend_bytes.at(0));
  state_.summary = file_.plan->summary;
  state_.plans = tiling::restore(state_.summary.partitions, reader, state_.backend, reporter_);
  if (state_.plans.size() != state_.summary.partitions.size()) return "holds a plan that cannot be used here";
  if (state_.summary.is_program && !restore_program())
    return "holds a plan for other segments than its model has";
  state_.stored_plan = std::move(file_.plan);
  return std::nullopt;
}

bool Builder::restore_program() {
  onnx::Imported imported = import_model(Reporter::silent());
  if (!imported.program) return false;
  const flow::Parts parts = flow::parts_of(*imported.program);
  const auto is_same = [](const flow::Segment* segment, const Summary::Segment& stored) {
    return fingerprint_of(*segment) == stored.digest;
  };
  if (!std::ranges::equal(parts.segments, state_.summary.segments, is_same)) return false;
  for (size_t k = 0; k < parts.segments.size(); ++k) {
    parts.segments[k]->graph = {};
    parts.segments[k]->signature = state_.summary.segments[k].signature;
    parts.segments[k]->plan = state_.plans[k];
  }
  make_compiler()->serve(parts);
  adopt(*std::move(imported.program), std::move(imported.interface));
  return true;
}

onnx::Imported Builder::import_model(const Reporter& reporter, onnx::Axes axes) const {
  return onnx::import_model(state_.origin.source, state_.origin.recipe.shapes, reporter, plugins_, axes);
}

std::shared_ptr<const Compiler> Builder::make_compiler() const {
  passes::Scheme scheme = scheme_for(state_.origin.recipe, state_.backend->device());
  scheme.most_merged_bytes = budget_.bytes_for_merging();
  return std::make_shared<Compiler>(state_.backend, std::move(scheme), budget_);
}

void Builder::settle_on(std::shared_ptr<const plan::Backend> backend) {
  state_.backend = std::move(backend);
  if (state_.origin.recipe.memory) return_freed_memory();  // What calibration used.
  budget_ = Budget(state_.origin.recipe.memory, *state_.backend, state_.origin.source);
}

void Builder::announce() const {
  device_.announce();
  calibrator_.announce(state_.origin.recipe);
  plugins_->check_device(device_.is_cpu() ? Memory::host : Memory::device, reporter_);
  announce_fallbacks(state_.origin.recipe, options_, state_.backend->device(), reporter_);
}

void Builder::compile(Graph graph) {
  CompiledGraph compiled = make_compiler()->compile(std::move(graph), reporter_);
  state_.summary = std::move(compiled.summary);
  state_.plans = {std::move(compiled.plan)};
}

void Builder::compile(flow::Program program, flow::Interface interface) {
  Summary& summary = state_.summary = {.signature = interface.given, .is_program = true};
  for (const flow::Segment* segment : flow::parts_of(program).segments)
    summary.segments.push_back({fingerprint_of(*segment)});
  for (auto& [own, plan] : make_compiler()->compile(program, reporter_)) {
    Summary::Segment& segment = summary.segments[state_.plans.size()];
    segment.signature = std::move(own.signature);
    segment.step_count = own.steps.size();
    add_to(summary.memory, std::move(own.memory), summary.steps.size());
    std::ranges::move(own.steps, std::back_inserter(summary.steps));
    std::ranges::move(own.work, std::back_inserter(summary.work));
    std::ranges::move(own.wirings, std::back_inserter(summary.wirings));
    summary.activation_bytes += own.activation_bytes;
    summary.partitions.push_back(std::move(own.partitions.at(0)));
    state_.plans.push_back(std::move(plan));
  }
  adopt(std::move(program), std::move(interface));
}

void Builder::adopt(flow::Program program, flow::Interface interface) {
  const flow::Parts parts = flow::parts_of(program);
  if (!std::ranges::all_of(parts.deferred, &flow::Variants::is_complete))
    reporter_.info("part of the model rests on ranks or axes that only a run reveals, and is compiled then");
  CompiledFlow flow = {std::move(interface), std::make_shared<const flow::Program>(std::move(program))};
  for (size_t k = 0; k < parts.segments.size(); ++k) {
    flow.first_steps[parts.segments[k]] = flow.step_count;
    flow.step_count += state_.summary.segments[k].step_count;
  }
  state_.flow = std::make_shared<const CompiledFlow>(std::move(flow));
}

std::shared_ptr<const Engine::State> Builder::finish() {
  const Signature& signature = state_.summary.signature;
  state_.inputs = state_.flow ? input_ports(state_.flow->interface) : ports_of(signature.inputs, signature);
  state_.outputs =
      state_.flow ? output_ports(state_.flow->interface) : ports_of(signature.outputs, signature);
  budget_.record_in(state_.summary.memory);
  if (budget_.was_given()) return_freed_memory();
  state_.untied = UntiedEngine::beside(state_, options_);
  return std::make_shared<const Engine::State>(std::move(state_));
}

}  // namespace camshaft::engine

namespace camshaft {

Engine build(const std::filesystem::path& path, const Options& options) {
  return engine::Builder(path, engine::Accept::engine_or_onnx, options).build();
}

Engine build_from_memory(std::span<const std::byte> model, const Options& options,
                         const std::filesystem::path& folder) {
  onnx::Source source = engine::source_in_memory(model, folder);
  return engine::Builder({.origin = {.source = std::move(source)}}, options).build();
}

Engine load(const std::filesystem::path& path, const Options& options) {
  return engine::Builder(path, engine::Accept::engine, options).load();
}

Engine open(const std::filesystem::path& path, const Options& options) {
  return engine::Builder(path, engine::Accept::engine_or_onnx, options).load();
}

}  // namespace camshaft
