// camshaft._core: the public C++ API as it stands. The package around it makes it feel like Python.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "camshaft/batching.h"
#include "camshaft/memory.h"
#include "pointer_session.h"
#include "session.h"

namespace camshaft::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
/// Text for `ShapeRange::parse`, or the least, usual and most sizes.
using GivenRange =
    std::variant<std::string, std::tuple<std::vector<int64_t>, std::vector<int64_t>, std::vector<int64_t>>>;
using LogCallback = std::function<void(int, nb::str)>;
using BatchCallback = std::function<std::optional<Arrays>()>;
using ProgressCallback = std::function<bool(std::string_view, int64_t, int64_t)>;

/// Names and messages can quote a model, whose text need not be UTF-8.
nb::str text_of(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

std::vector<nb::str> texts_of(const std::vector<std::string>& names) {
  std::vector<nb::str> texts;
  texts.reserve(names.size());
  for (const std::string& name : names) texts.push_back(text_of(name));
  return texts;
}

std::span<const std::byte> content_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

Stream stream_at(uintptr_t handle) { return {reinterpret_cast<void*>(handle)}; }

const char* exception_for(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::model: return "ModelError";
    case Error::Kind::argument: return "ArgumentError";
    case Error::Kind::file: return "FileError";
    case Error::Kind::device: return "DeviceError";
    case Error::Kind::cancelled: return "CancelledError";
    case Error::Kind::internal: break;
  }
  return "InternalError";
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("camshaft._errors").attr(exception_for(error.kind()));
    PyErr_SetObject(type.ptr(), text_of(error.what()).ptr());
  }
}

ShapeRange range_of(const GivenRange& given) {
  if (const auto* text = std::get_if<std::string>(&given)) return ShapeRange::parse(*text);
  return std::make_from_tuple<ShapeRange>(std::get<1>(given));
}

SharedEngine shared(Engine engine) {
  constexpr std::string_view prefix = "cuda:";
  const std::string device = engine.device();
  std::optional<int> gpu;
  if (device.starts_with(prefix)) gpu = std::stoi(device.substr(prefix.size()));
  return {std::move(engine), gpu};
}

void bind_array(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def(
          "__init__",
          [](Array* array, nb::handle source, std::optional<int> dtype) {
            new (array) Array(Array::borrow(source, dtype ? std::optional(DType(*dtype)) : std::nullopt));
          },
          "source"_a, "dtype"_a = nb::none())
      .def_prop_ro("dtype", [](const Array& array) { return static_cast<int>(array.dtype); })
      .def_prop_ro("address", [](const Array& array) { return reinterpret_cast<uintptr_t>(array.data); })
      .def_prop_ro("is_dense", &Array::is_dense)
      .def_ro("shape", &Array::shape)
      .def_ro("gpu", &Array::gpu)
      .def("bits", &Array::bits, nb::sig("def bits(self) -> numpy.typing.NDArray[typing.Any]"))
      .def("exported", &Array::exported, nb::sig("def exported(self) -> typing.Any"))
      .def("leave_stream", [](const Array& array) {
        if (array.loan) array.loan->leave_stream();
      });
}

void bind_calibration(nb::module_& module) {
  const auto make_preprocessing = [](Preprocessing* place, int resize, double pad, int order,
                                     std::optional<double> scale, std::vector<double> mean,
                                     std::vector<double> deviation) {
    new (place) Preprocessing{
        static_cast<Resize>(resize), pad, static_cast<ChannelOrder>(order), scale, std::move(mean),
        std::move(deviation)};
  };
  nb::class_<Preprocessing>(module, "Preprocessing")
      .def("__init__", make_preprocessing, nb::kw_only(), "resize"_a, "pad"_a, "order"_a, "scale"_a.none(),
           "mean"_a, "deviation"_a);

  const auto make = [](Calibration* place, Path source, const std::optional<BatchCallback>& next_batch,
                       Path cache, const std::optional<std::string>& method, std::optional<double> percentile,
                       const Preprocessing& pictures) {
    Calibration calibration = {.source = std::move(source), .cache = std::move(cache), .pictures = pictures};
    if (method) calibration.method = parse_calibration_method(*method);
    if (percentile) calibration.percentile = *percentile;
    if (next_batch) {
      calibration.next_batch = [next = *next_batch]() -> std::optional<Tensors> {
        const std::optional<Arrays> arrays = next();
        if (!arrays) return std::nullopt;
        Tensors tensors;
        for (const auto& [name, array] : *arrays) tensors[name] = array.tensor();
        return tensors;
      };
    }
    new (place) Calibration(std::move(calibration));
  };
  nb::class_<Calibration>(module, "Calibration")
      .def("__init__", make, nb::kw_only(), "source"_a, "next_batch"_a.none(), "cache"_a, "method"_a.none(),
           "percentile"_a.none(), "pictures"_a);
}

void bind_options(nb::module_& module) {
  const auto make = [](Options* place, std::string device, const std::optional<std::string>& precision,
                       const std::map<std::string, GivenRange>& shapes,
                       const std::optional<std::string>& newest_kernels, std::string architecture,
                       int threads, std::optional<Path> cache_directory,
                       std::map<std::string, std::string> metadata, std::vector<Path> plugins,
                       std::optional<size_t> memory, const Calibration& calibration,
                       std::optional<double> max_error, const std::vector<std::string>& layer_precisions,
                       LogCallback on_log, std::optional<ProgressCallback> on_progress) {
    Options options = {.device = std::move(device),
                       .architecture = std::move(architecture),
                       .threads = threads,
                       .cache_directory = std::move(cache_directory),
                       .metadata = std::move(metadata),
                       .plugins = std::move(plugins),
                       .memory = memory};
    options.calibration = calibration;
    options.max_error = max_error;
    for (const std::string& text : layer_precisions)
      options.layer_precisions.push_back(LayerPrecision::parse(text));
    if (precision) options.precision = parse_precision(*precision);
    if (newest_kernels) options.newest_kernels = parse_kernel_family(*newest_kernels);
    for (const auto& [name, range] : shapes) options.shapes[name] = range_of(range);
    options.on_log = [log = std::move(on_log)](Severity severity, std::string_view line) {
      const nb::gil_scoped_acquire gil;
      log(static_cast<int>(severity), text_of(line));
    };
    options.on_progress = [report = std::move(on_progress)](const Progress& progress) {
      return heed_signals() && (!report || (*report)(progress.stage, progress.done, progress.total));
    };
    new (place) Options(std::move(options));
  };
  nb::class_<Options>(module, "Options")
      .def("__init__", make, nb::kw_only(), "device"_a, "precision"_a.none(), "shapes"_a,
           "newest_kernels"_a.none(), "architecture"_a, "threads"_a, "cache_directory"_a.none(), "metadata"_a,
           "plugins"_a, "memory"_a.none(), "calibration"_a, "max_error"_a.none(), "layer_precisions"_a,
           "on_log"_a, "on_progress"_a.none());
}

void bind_records(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("name", [](const Port& port) { return text_of(port.name); })
      .def_prop_ro("dtype", [](const Port& port) { return static_cast<int>(port.dtype); })
      .def_prop_ro("shape",
                   [](const Port& port) {
                     std::vector<std::variant<int64_t, nb::str>> shape;
                     for (const Axis& axis : port.axes) {
                       shape.emplace_back(axis.size);
                       if (axis.size < 0) shape.back() = text_of(axis.name);
                     }
                     return shape;
                   })
      .def_prop_ro("usual_shape", &Port::usual_shape)
      .def_ro("has_rank", &Port::has_rank)
      .def_ro("is_sequence", &Port::is_sequence)
      .def_ro("is_optional", &Port::is_optional)
      .def_ro("is_measured", &Port::is_measured);

  nb::class_<StepInfo>(module, "Step")
      .def_prop_ro("nodes", [](const StepInfo& step) { return texts_of(step.nodes); })
      .def_prop_ro("passed_over",
                   [](const StepInfo& step) {
                     std::vector<std::tuple<nb::str, nb::str>> others;
                     for (const auto& [tactic, reason] : step.passed_over)
                       others.emplace_back(text_of(tactic), text_of(reason));
                     return others;
                   })
      .def_prop_ro("operation", [](const StepInfo& step) { return text_of(step.operation); })
      .def_prop_ro("output", [](const StepInfo& step) { return text_of(step.output); })
      .def_prop_ro("variant", [](const StepInfo& step) { return text_of(step.variant); })
      .def_prop_ro("note", [](const StepInfo& step) { return text_of(step.note); })
      .def_ro("tactic", &StepInfo::tactic)
      .def_ro("precision", &StepInfo::precision)
      .def_ro("tuned_ms", &StepInfo::tuned_ms);

  nb::class_<NodeOutline>(module, "Node")
      .def_prop_ro("name", [](const NodeOutline& node) { return text_of(node.name); })
      .def_prop_ro("op_type", [](const NodeOutline& node) { return text_of(node.op_type); })
      .def_prop_ro("inputs", [](const NodeOutline& node) { return texts_of(node.inputs); })
      .def_prop_ro("outputs", [](const NodeOutline& node) { return texts_of(node.outputs); })
      .def_ro("computes", &NodeOutline::computes);
}

/// The fields of Python's `MemoryReport`, with tuples for its records.
nb::dict fields_of(const MemoryReport& report) {
  nb::list live;
  for (const auto& [node, type, bytes] : report.live_at_peak)
    live.append(nb::make_tuple(text_of(node), text_of(type), bytes));
  nb::list tiling;
  for (const auto& [nodes, split, tiles, streamed] : report.tiling) {
    nb::list names;
    for (const std::string& node : nodes) names.append(text_of(node));
    tiling.append(nb::make_tuple(nb::tuple(names), text_of(split), tiles, streamed));
  }
  nb::dict fields;
  fields["budget"] = report.budget > 0 ? std::optional(report.budget) : std::nullopt;
  fields["budget_was_given"] = report.budget_was_given;
  fields["weights"] = report.weights;
  fields["activations"] = report.activations;
  fields["workspace"] = report.workspace;
  fields["staging"] = report.staging;
  fields["overhead"] = report.overhead;
  fields["total"] = report.total();
  fields["peak_live"] = report.peak_live;
  fields["peak_step"] = report.peak_step;
  fields["live_at_peak"] = live;
  fields["tiling"] = tiling;
  return fields;
}

void bind_engine(nb::module_& module) {
  using Self = const SharedEngine&;
  nb::class_<SharedEngine>(module, "Engine")
      .def_prop_ro("inputs", [](Self self) { return self.engine.inputs(); })
      .def_prop_ro("outputs", [](Self self) { return self.engine.outputs(); })
      .def_prop_ro("steps", [](Self self) { return self.engine.steps(); })
      .def_prop_ro("metadata",
                   [](Self self) {
                     std::vector<std::tuple<nb::str, nb::str>> entries;
                     for (const auto& [key, value] : self.engine.metadata())
                       entries.emplace_back(text_of(key), text_of(value));
                     return entries;
                   })
      .def_prop_ro("device", [](Self self) { return self.engine.device(); })
      .def_prop_ro("device_name", [](Self self) { return self.engine.device_name(); })
      .def_prop_ro("precision", [](Self self) { return name_of(self.engine.precision()); })
      .def_prop_ro(
          "memory", [](Self self) { return fields_of(self.engine.memory()); },
          nb::sig("def memory(self) -> dict[str, typing.Any]"))
      .def_prop_ro("weight_bytes", [](Self self) { return self.engine.weight_bytes(); })
      .def_prop_ro("activation_bytes", [](Self self) { return self.engine.activation_bytes(); })
      .def_prop_ro("calibration_cache", [](Self self) { return text_of(self.engine.calibration_cache()); })
      .def("batching",
           [](Self self) {
             const Batching batching = [&] {
               const nb::gil_scoped_release release;
               return batching_of(self.engine);
             }();
             return std::tuple(batching.least_rows, batching.most_rows, text_of(batching.doubt));
           })
      .def(
          "save", [](Self self, const Path& path) { self.engine.save(path); }, "path"_a, WithoutGil())
      .def(
          "download",
          [](Self self, const Array& array, uintptr_t stream) {
            Tensor copy(array.dtype, array.shape);
            self.engine.download(copy.data(), array.data, copy.bytes(), stream_at(stream));
            return Array::of(std::move(copy));
          },
          "array"_a, "stream"_a, WithoutGil())
      .def(
          "order_streams",
          [](Self self, uintptr_t earlier, uintptr_t later) {
            self.engine.order_streams(stream_at(earlier), stream_at(later));
          },
          "earlier"_a, "later"_a, WithoutGil());

  nb::class_<Session>(module, "Session")
      .def(nb::init<SharedEngine>(), "engine"_a, WithoutGil())
      .def("run", &Session::run, "inputs"_a, WithoutGil())
      .def(
          "enqueue",
          [](Session& session, const Arrays& inputs, const Arrays& outputs, bool on_gpu, uintptr_t stream,
             bool wait) {
            return session.enqueue(inputs, outputs, on_gpu ? Memory::device : Memory::host, stream_at(stream),
                                   wait);
          },
          "inputs"_a, "outputs"_a, "on_gpu"_a, "stream"_a, "wait"_a, WithoutGil())
      .def(
          "benchmark",
          [](Session& session, const Values& inputs, double seconds) {
            const Timing timing = session.benchmark(inputs, seconds);
            return std::tuple(timing.median_ms, timing.least_ms, timing.most_ms, timing.runs);
          },
          "inputs"_a, "seconds"_a, WithoutGil())
      .def("profile", &Session::profile, "inputs"_a, WithoutGil())
      .def(
          "roofline",
          [](Session& session, const Values& inputs) {
            using Figure = std::optional<double>;
            const Roofline roofline = session.roofline(inputs);
            std::vector<std::tuple<double, Figure, Figure, Figure>> steps;
            steps.reserve(roofline.steps.size());
            for (const auto& [ms, flop, bytes, floor_ms] : roofline.steps)
              steps.emplace_back(ms, flop, bytes, floor_ms);
            return std::tuple(steps, roofline.peaks.flop_per_second, roofline.peaks.bytes_per_second);
          },
          "inputs"_a, WithoutGil());
}

/// What camshaft.tensorrt needs besides: models and engines as bytes, and tensors as addresses.
void bind_raw_memory(nb::module_& module) {
  module.def(
      "read_outline",
      [](const nb::bytes& model, const Options& options, const Path& folder) {
        const std::span bytes = content_of(model);
        const nb::gil_scoped_release released;
        auto [inputs, outputs, nodes] = read_outline(bytes, options, folder);
        return std::tuple(std::move(inputs), std::move(outputs), std::move(nodes));
      },
      "model"_a, "options"_a, "folder"_a);
  module.def(
      "load_from_memory",
      [](const nb::bytes& content, const Options& options) {
        const std::span bytes = content_of(content);
        const nb::gil_scoped_release released;
        return shared(load_from_memory(bytes, options));
      },
      "content"_a, "options"_a);
  module.def(
      "serialize",
      [](const SharedEngine& shared) {
        const std::vector<std::byte> content = serialize(shared.engine);
        return nb::bytes(content.data(), content.size());
      },
      "engine"_a);
  module.def(
      "shape_ranges",
      [](const SharedEngine& shared) {
        std::map<std::string, std::vector<std::vector<int64_t>>> ranges;
        for (const auto& [name, range] : shape_ranges(shared.engine))
          ranges[name] = {range.least, range.usual, range.most};
        return ranges;
      },
      "engine"_a);
  module.def("has_gpu", has_gpu, WithoutGil());
  module.def(
      "download_from_gpu",
      [](uintptr_t to, uintptr_t from, size_t bytes) {
        download_from_gpu(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes);
      },
      "to"_a, "source"_a, "size"_a, WithoutGil());

  const auto make = [](PointerSession* place, const SharedEngine& shared, std::set<size_t> host_ports) {
    new (place) PointerSession(shared.engine, std::move(host_ports));
  };
  nb::class_<PointerSession>(module, "PointerSession")
      .def("__init__", make, "engine"_a, "host_ports"_a, WithoutGil())
      .def("set_input_shape", &PointerSession::set_input_shape, "port"_a, "shape"_a, WithoutGil())
      .def("output_shape", &PointerSession::output_shape, "port"_a, WithoutGil())
      .def("enqueue", &PointerSession::enqueue, "addresses"_a, "allocated"_a, "allocate"_a, "stream"_a,
           "wait"_a, WithoutGil());
}

void bind_functions(nb::module_& module) {
  using Opener = Engine (*)(const Path&, const Options&);
  for (const auto& [name, opener] :
       {std::pair<const char*, Opener>{"build", build}, {"load", load}, {"open", open}}) {
    module.def(
        name,
        [call = opener](const Path& path, const Options& options) { return shared(call(path, options)); },
        "path"_a, "options"_a, WithoutGil());
  }
  module.def(
      "build_from_memory",
      [](const nb::bytes& model, const Options& options, const Path& folder) {
        const std::span bytes = content_of(model);
        const nb::gil_scoped_release released;
        return shared(build_from_memory(bytes, options, folder));
      },
      "model"_a, "options"_a, "folder"_a);
  module.def("read_inputs", read_inputs, "path"_a, WithoutGil());
  module.def(
      "run_reference",
      [](const Path& path, const Values& inputs, const Options& options) {
        return values_of(run_reference_data(path, data_of(inputs), options));
      },
      "path"_a, "inputs"_a, "options"_a, WithoutGil());
  module.def("parse_bytes", parse_bytes, "text"_a);
  module.def("version", version);
}

}  // namespace
}  // namespace camshaft::python

NB_MODULE(_core, module) {
  using namespace camshaft::python;
  // An engine that a program holds until it exits is no leak worth a warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_array(module);
  bind_calibration(module);
  bind_options(module);
  bind_records(module);
  bind_engine(module);
  bind_functions(module);
  bind_raw_memory(module);
}
