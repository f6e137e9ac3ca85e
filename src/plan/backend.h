// What the engine asks of a device.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/reporter.h"
#include "camshaft/engine.h"
#include "plan/layout.h"
#include "plan/program.h"
#include "plan/transport.h"

namespace camshaft::plan {

/// The caller's memory for one input or output: dense and row-major, but at any alignment.
struct Binding {
  void* data = nullptr;
  size_t bytes = 0;  // Exactly what the tensor takes at this run's sizes.
  Memory memory = Memory::host;

  bool operator==(const Binding&) const = default;
};

/// Gives the memory for an output, at sizes that decide its shape. It may throw, which ends the run.
using OutputFinder = std::function<Binding(size_t port, const Sizes& sizes)>;

/// One inference, already checked against the signature.
struct Run {
  Sizes sizes;  // As `Signature::bind` gives them.
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;  // Those that `Signature::is_measured` are ignored.
  /// Called once in each run for each measured output, on the thread that runs.
  OutputFinder find_output;
  /// It follows the runner's last run on one stream, as a loop's trips do, and `synchronize` answers for
  /// both.
  bool continues = false;
  /// Memory on the device that the first stage's activations use in place of the runner's own, if they fit.
  Binding arena;

  /// Compares sizes and memory.
  bool operator==(const Run& other) const {
    return sizes == other.sizes && inputs == other.inputs && outputs == other.outputs && arena == other.arena;
  }
};

class Stager;
/// Is told that a step has finished. The stager knows the sizes, and where the step's result lies.
using StepWatcher = std::function<void(size_t step, const Stager& stager)>;

/// The arena and whatever else one inference at a time needs. Repeating a run allocates nothing.
class Runner {
 public:
  virtual ~Runner() = default;
  /// Returns once the last stage is under way, having waited for those before it.
  virtual void enqueue(const Run& run, Stream stream) = 0;
  /// Throws if the last run broke an assumption that only its end revealed, such as an index out of range.
  virtual void synchronize() = 0;
  /// Runs on a stream of the runner's own, and waits.
  virtual void run(const Run& run) = 0;

  /// Moves host inputs to the device once, then gives the mean milliseconds of `repeats` runs back to back.
  virtual double time(const Run& run, int repeats) = 0;
  /// The milliseconds of each step.
  virtual std::vector<double> profile(const Run& run) = 0;
  /// Runs one step at a time. Only the runner of a single program can.
  virtual void step_through(const Run& run, const StepWatcher& watch);
};

/// A program with a kernel for every step. It never changes, and runners keep it alive.
class Plan : public std::enable_shared_from_this<Plan> {
 public:
  virtual ~Plan() = default;
  [[nodiscard]] virtual std::unique_ptr<Runner> make_runner() const = 0;
  [[nodiscard]] virtual size_t weight_bytes() const = 0;
  /// Writes what `Backend::restore` reads. A back end that times nothing may write nothing and return false:
  /// loading then derives the same plan from the model.
  virtual bool save(ByteWriter& writer) const = 0;
};

/// How one step came to run as it does.
struct Choice {
  std::string tactic;
  std::string variant;
  std::optional<double> tuned_ms;
  std::vector<Alternative> passed_over;
};

struct Compiled {
  std::shared_ptr<const Plan> plan;
  std::vector<Choice> choices;  // One for each step.
  size_t workspace_bytes = 0;   // What its kernels' scratch adds to a runner, at `Program::budget_sizes`.
};

struct Device {
  std::string id;           // "cpu", "cuda:0", or an architecture such as "sm_87".
  std::string name;         // The product's name.
  std::string fingerprint;  // A saved plan suits every device that has the same one.
  bool has_fp16 = false;
  bool has_bf16 = false;  // And TF32.
  bool has_fp8 = false;
};

/// What a device's memory is like.
struct MemoryRules {
  /// It has allocations of its own: host ports are copied, and scratch lies in the arena.
  bool is_gpu = false;
  bool is_shared = true;    // It is the host's memory too.
  size_t page = 1;          // Allocations are cut from pages of this size, and large ones take whole pages.
  size_t reserved = 0;      // For the driver's own needs.
  size_t kernel_bytes = 0;  // For the code of each step.
};

/// What a step takes besides its operands, if its tactic is chosen with thrift.
struct Demand {
  size_t weights = 0;
  std::vector<size_t> scratch;
};

class Backend : public LayoutRules {
 public:
  [[nodiscard]] virtual const Device& device() const = 0;
  [[nodiscard]] virtual MemoryRules memory() const { return {}; }
  /// Unset for a device that is not here.
  [[nodiscard]] virtual std::optional<size_t> free_bytes() const { return std::nullopt; }
  /// Empty where they are not known.
  [[nodiscard]] virtual Peaks peaks() const;
  /// `compile` can keep to this. It compiles nothing, and may be slow only where it is exact.
  [[nodiscard]] virtual Demand demand_of(const Problem& problem, const Sizes& sizes) const;
  [[nodiscard]] virtual Compiled compile(const Program& program, const Reporter& reporter) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Transport> make_transport() const { return make_host_transport(); }
  /// Null if the saved plan cannot be used here after all; the reason goes to the reporter.
  [[nodiscard]] virtual std::shared_ptr<const Plan> restore(ByteReader& reader,
                                                            const Reporter& reporter) const = 0;

  // The same for the segments of one model, whose plans may share weights. They are saved in order.
  [[nodiscard]] virtual std::vector<Compiled> compile_together(std::span<const Program> programs,
                                                               const Reporter& reporter) const;
  /// Fewer than `count` if they cannot be used here.
  [[nodiscard]] virtual std::vector<std::shared_ptr<const Plan>> restore_together(
      size_t count, ByteReader& reader, const Reporter& reporter) const;
};

}  // namespace camshaft::plan
