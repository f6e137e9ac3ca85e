#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "camshaft/options.h"
#include "camshaft/tensor.h"

#pragma GCC visibility push(default)
namespace camshaft {

using Sequence = std::vector<Tensor>;
/// What any input or output can hold: nothing (an empty optional), a tensor, or a sequence of tensors.
using Datum = std::variant<std::monostate, Tensor, Sequence>;
using Data = std::map<std::string, Datum, std::less<>>;

/// One axis of an input or output.
struct Axis {
  int64_t size = -1;  ///< -1 when it is open.
  std::string name;   ///< For an open axis, its name or formula, such as "batch".
  int64_t usual = 0;  ///< The size that the engine was tuned for.
};

/// An input or output of the model.
struct Port {
  std::string name;
  DType dtype = DType::f32;
  std::vector<Axis> axes;  ///< For a sequence, those of its tensors.
  bool has_rank = true;    ///< False if even the number of axes varies; `axes` is then empty.
  bool is_sequence = false;
  bool is_optional = false;
  bool is_measured = false;  ///< An output whose shape only the run itself reveals.

  [[nodiscard]] std::vector<int64_t> usual_shape() const;
};

/// For example "f32[batch,3,224,224]".
std::string describe(const Port& port);

/// A way to run a step that was not taken.
struct Alternative {
  std::string tactic;
  std::string reason;  ///< Why it declined, failed or lost.
};

/// One kernel of the plan.
struct StepInfo {
  std::vector<std::string> nodes;  ///< The ONNX nodes whose work it does.
  std::string operation;           ///< The primitive, such as "Conv".
  std::string output;              ///< The type of its result, such as "f16[1,64,56,56]".
  std::string tactic;
  std::string variant;             ///< The tactic's settings, such as its tile.
  std::string precision;           ///< What it multiplies or stores, such as "fp16".
  std::optional<double> tuned_ms;  ///< The time that the tuner saw, if it timed this step.
  std::vector<Alternative> passed_over;
  std::string note;  ///< Why it is not in the precision that was asked for.
};

enum class Memory : uint8_t { host, device };

/// A `cudaStream_t` or `CUstream`. Null is CUDA's default stream.
struct Stream {
  void* handle = nullptr;
};

/// Time for one inference with its data already on the device.
struct Timing {
  double median_ms = 0;
  double least_ms = 0;
  double most_ms = 0;
  int64_t runs = 0;
};

/// Gives an output its memory once the run knows its shape. It is called on the thread that runs.
using OutputAllocator = std::function<void*(std::span<const int64_t> shape, size_t bytes)>;

class Context;
struct MemoryReport;  // In camshaft/memory.h.
struct Peaks;         // In camshaft/roofline.h.
struct Roofline;      // Likewise.

/// A compiled model. It never changes, is cheap to copy, and may be shared between threads.
class Engine {
 public:
  struct State;
  explicit Engine(std::shared_ptr<const State> state);

  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  [[nodiscard]] const std::vector<StepInfo>& steps() const;
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const;

  /// "cpu" or "cuda:N", or the architecture that the engine was planned for.
  [[nodiscard]] std::string device() const;
  /// The product's name, such as "NVIDIA H100 80GB HBM3".
  [[nodiscard]] std::string device_name() const;
  /// The precision in effect: the nearest that the device has to the one asked for.
  [[nodiscard]] Precision precision() const;
  [[nodiscard]] size_t weight_bytes() const;
  /// The memory that each context needs for intermediate tensors, at the usual sizes.
  [[nodiscard]] size_t activation_bytes() const;
  [[nodiscard]] MemoryReport memory() const;
  /// The scales that the engine was calibrated with, as the text of a cache; empty if there are none.
  [[nodiscard]] std::string calibration_cache() const;

  /// Writes the whole file or, on failure, leaves what was there.
  void save(const std::filesystem::path& path) const;

  /// On a GPU, the context lives in the calling thread's current CUDA context if that is on the engine's
  /// device, and otherwise in the device's primary one.
  [[nodiscard]] Context create_context() const;

  /// Runs once in a fresh context. Keep a `Context` to run many times.
  [[nodiscard]] Tensors run(const Tensors& inputs) const;
  [[nodiscard]] Data run_data(const Data& inputs) const;

  /// Memory on the engine's device, for inputs and outputs. It may outlive the engine.
  [[nodiscard]] std::shared_ptr<void> allocate(size_t bytes) const;
  /// Copies from the engine's GPU to the host once `stream` has reached this point, and waits.
  void download(void* to, const void* from, size_t bytes, Stream stream = {}) const;
  /// The same from the host to the engine's GPU.
  void upload(void* to, const void* from, size_t bytes, Stream stream = {}) const;
  /// Holds back what `later` is given from now on until `earlier` has done what it was given so far.
  void order_streams(Stream earlier, Stream later) const;

  /// For the library's own functions: `State` is not public.
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// The memory and bindings for one inference at a time: keep one for each thread or stream.
class Context {
 public:
  struct State;
  explicit Context(std::unique_ptr<State> state);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Runs on host tensors and waits for the results. It leaves the bindings below as they were.
  [[nodiscard]] Tensors run(const Tensors& inputs);
  /// The same for any model, also one with sequences or optionals among its inputs and outputs.
  [[nodiscard]] Data run_data(const Data& inputs);

  /// Binds dense, row-major memory, which must stay valid until the runs that use it have finished.
  void set_input(std::string_view name, DType dtype, const std::vector<int64_t>& shape, const void* data,
                 Memory memory = Memory::host);
  void set_input(std::string_view name, const Tensor& tensor);
  void set_output(std::string_view name, void* data, size_t capacity_bytes, Memory memory = Memory::host);
  /// Binds an output whose size is not known beforehand, or any other, to memory found during each run.
  void set_output_allocator(std::string_view name, OutputAllocator allocator, Memory memory = Memory::host);

  /// An output's shape for the inputs now bound. For one that `is_measured`, its shape in the last `enqueue`.
  [[nodiscard]] std::vector<int64_t> output_shape(std::string_view name) const;

  /// Starts a run on the bound memory. On a GPU the results are ready once `stream` has reached this point;
  /// on the CPU, on return.
  void enqueue(Stream stream = {});
  /// Waits for the last `enqueue`.
  void synchronize();

  /// `keep_going` is asked, on the thread that runs, between a loop's iterations and a benchmark's batches.
  /// Return false to stop with `Error::Kind::cancelled`; the context stays usable.
  void set_keep_going(std::function<bool()> keep_going);

  /// Runs `inputs` over and over for about `seconds`, after warming up.
  [[nodiscard]] Timing benchmark(const Tensors& inputs, double seconds = 1);
  [[nodiscard]] Timing benchmark_data(const Data& inputs, double seconds = 1);
  /// Times `enqueue` on the memory that is bound, wherever that lies, with any copies that it takes.
  [[nodiscard]] Timing benchmark_bound(double seconds = 1);
  /// The milliseconds that each of `Engine::steps()` takes, over all the times that it runs.
  [[nodiscard]] std::vector<double> profile(const Tensors& inputs);
  [[nodiscard]] std::vector<double> profile_data(const Data& inputs);
  /// The same times, each beside the step's work and the least time that the device could do it in.
  [[nodiscard]] Roofline roofline(const Data& inputs);

 private:
  std::unique_ptr<State> state_;
};

/// Compiles the ONNX model at `path`. Given an engine file, it compiles the model inside it afresh.
Engine build(const std::filesystem::path& path, const Options& options = {});

/// Compiles a serialised ONNX model, which is copied. Its external data, if any, is looked for in `folder`.
Engine build_from_memory(std::span<const std::byte> model, const Options& options = {},
                         const std::filesystem::path& folder = {});

/// Opens an engine file. If its plan was made for another device, release or options, this says so in the log
/// and plans again from the model inside it.
Engine load(const std::filesystem::path& path, const Options& options = {});

/// Loads an engine file or builds an ONNX model, whichever the content of `path` shows it to be.
Engine open(const std::filesystem::path& path, const Options& options = {});

/// Whether the content of `path` begins as an engine file does.
bool is_engine_file(const std::filesystem::path& path);

/// The inputs of an ONNX model or an engine file as the model declares them, without compiling anything.
std::vector<Port> read_inputs(const std::filesystem::path& path);

/// Evaluates the unoptimised model in an ONNX or engine file, slowly and plainly: the answer that engines are
/// checked against.
Tensors run_reference(const std::filesystem::path& path, const Tensors& inputs, const Options& options = {});
Data run_reference_data(const std::filesystem::path& path, const Data& inputs, const Options& options = {});

/// Reads a serialised ONNX `TensorProto` (a `.pb` file).
Tensor read_onnx_tensor(const std::filesystem::path& path);
/// Reads the `TensorProto`, `SequenceProto` or `OptionalProto` that `port` takes or gives.
Datum read_onnx_datum(const std::filesystem::path& path, const Port& port);

std::string_view version();

}  // namespace camshaft
#pragma GCC visibility pop
