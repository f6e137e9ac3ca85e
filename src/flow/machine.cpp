#include "flow/machine.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "flow/callee.h"
#include "flow/segment_runner.h"
#include "ir/scalar.h"

namespace camshaft::flow {
namespace {

/// How many variants of one deferred part a machine keeps the memory for.
constexpr size_t most_frames = 8;

Type open_type_of(const Tensor& tensor) {
  return Type::tensor(tensor.dtype(), Pattern(tensor.shape().size()));
}

Type open_type_of(const List& list) {
  Type type = Type::empty_sequence(std::nullopt);
  for (const Array& array : list.arrays()) type = either(type, open_type_of(array.tensor).as_sequence());
  return type;
}

template <class T>
constexpr bool is_one_step = !std::same_as<T, Run> && !std::same_as<T, If> && !std::same_as<T, Loop> &&
                             !std::same_as<T, Defer> && !std::same_as<T, Fail>;

}  // namespace

/// What one instruction keeps between runs.
struct Machine::Slot {
  std::optional<SegmentRunner> runner;
  std::optional<Array> constant;
  std::list<Frame> variants;  // The latest first.
};

struct Machine::Frame {
  explicit Frame(std::shared_ptr<const Program> own)
      : program(std::move(own)), slots(program->instruction_count) {}

  std::shared_ptr<const Program> program;
  std::vector<std::unique_ptr<Slot>> slots;
};

/// One pass through a frame's program.
class Machine::Execution {
 public:
  Execution(Machine& machine, Frame& frame, std::vector<Content> inputs, Sizes sizes)
      : machine_(machine), frame_(frame), registers_(std::move(inputs)), sizes_(std::move(sizes)) {
    registers_.resize(frame.program->register_count);
    sizes_.resize(frame.program->symbol_count);
  }

  std::vector<Content> results() && {
    execute(frame_.program->body);
    return contents(frame_.program->results);
  }

 private:
  void execute(const Block& block) {
    for (const Instruction& instruction : block) {
      std::visit([&](const auto& action) { perform_at(action, instruction); }, instruction.action);
      for (const Register done : instruction.released) registers_[done] = {};
    }
  }

  /// Errors from segments and blocks name their nodes already.
  template <class T>
  void perform_at(const T& action, const Instruction& at) {
    try {
      perform(action, at);
    } catch (Error& error) {
      if (is_one_step<T> && !at.origin.empty()) error.within(at.origin);
      throw;
    }
  }

  // Control.

  void perform(const Run& run, const Instruction& at) {
    std::optional<SegmentRunner>& runner = slot(at).runner;
    if (!runner) runner.emplace(*run.segment, machine_.pool_, transport().memory());
    const bool continues = runner->has_late_checks() &&
                           !machine_.unchecked_.try_emplace(runner->device().get(), runner->device()).second;
    runner->enqueue(at, registers_, sizes_, machine_.stream_, continues);
    if (machine_.observer_ && runner->device())
      machine_.observer_(*run.segment, *runner->device(), runner->bound());
    runner->hand_over(at, registers_);
  }

  void perform(const If& branch, const Instruction&) {
    execute(value(branch.condition) != 0 ? branch.then : branch.otherwise);
  }

  void perform(const Loop& loop, const Instruction&) {
    const int64_t trips = value(loop.trips);
    for (int64_t trip = 0; trip < trips && value(loop.condition) != 0; ++trip) {
      if (machine_.keep_going_ && !machine_.keep_going_())
        throw Error(Error::Kind::cancelled, "the run was stopped");
      sizes_[loop.counter] = trip;
      execute(loop.body);
    }
  }

  void perform(const Defer& deferred, const Instruction& at) {
    std::vector<Content> inputs = contents(at.inputs);
    std::vector<Finding> findings;
    for (size_t k = 0; k < inputs.size(); ++k)
      findings.push_back(examine(inputs[k], deferred.variants->needs()[k], at));
    const std::shared_ptr<const Program> variant = deferred.variants->find(findings, machine_.keep_going_);

    std::list<Frame>& frames = slot(at).variants;
    if (const auto kept = std::ranges::find(frames, variant, &Frame::program); kept != frames.end()) {
      frames.splice(frames.begin(), frames, kept);
    } else {
      frames.emplace_front(variant);
      if (frames.size() > most_frames) frames.pop_back();
    }
    set(at.outputs, Execution(machine_, frames.front(), std::move(inputs), sizes_).results());
  }

  Finding examine(const Content& content, Need need, const Instruction& at) {
    if (need == Need::nothing) return {};
    if (std::holds_alternative<std::monostate>(content)) return {Type::absent()};
    if (const auto* list = std::get_if<List>(&content)) {
      Type type = open_type_of(*list);
      if (list->size() == 0 || type.is_uniform()) return {std::move(type)};
      throw argument_error("the tensors of a sequence must be alike, but it is a {}", type).within(at.origin);
    }
    const auto& array = std::get<Array>(content);
    if (need <= Need::ones) {
      Finding finding = {open_type_of(array.tensor), std::nullopt, array.tensor.shape()};
      for (size_t axis = 0; need == Need::ones && axis < finding.usual.size(); ++axis) {
        if (finding.usual[axis] == 1) finding.type.pattern()[axis] = 1;
      }
      return finding;
    }
    return {Type::tensor(type_of(array.tensor)),
            need == Need::elements ? std::optional(on_host(array)) : std::nullopt};
  }

  void perform(const Call& call, const Instruction& at) {
    std::vector<const Tensor*> inputs;
    for (const Register input : at.inputs)
      inputs.push_back(input != no_register ? &array(input).tensor : nullptr);
    std::vector<Content> outputs(at.outputs.size());
    const auto output = [&](size_t index, DType dtype, std::vector<int64_t> shape) {
      const Type& promised = call.results.at(index);
      const auto agrees = [&](const std::optional<Dim>& size, int64_t given) {
        return !size || value(*size) == given;
      };
      require(promised.admits(dtype, shape) &&
                  (!promised.is_uniform() || std::ranges::equal(promised.pattern(), shape, agrees)),
              "its output {} is {}, but was to be {}", index, describe(dtype, shape), promised);
      return outputs[index].emplace<Array>(machine_.pool_.take(dtype, std::move(shape))).tensor;
    };
    const auto scratch = [&](size_t bytes) {
      const Array block = machine_.pool_.take(DType::u8, {static_cast<int64_t>(bytes)});
      return Tensor::borrow(DType::u8, block.tensor.shape(), block.tensor.data(), block.lease);
    };
    transport().host([&] { call.callee->run({inputs, output, scratch, transport(), machine_.stream_}); });
    for (size_t k = 0; k < outputs.size(); ++k)
      require(std::holds_alternative<Array>(outputs[k]), "it gave no output {}", k);
    set(at.outputs, std::move(outputs));
  }

  static void perform(const Fail& failure, const Instruction&) { throw Error(failure.error); }

  // Tensors.

  void perform(const Move&, const Instruction& at) { set(at.outputs, contents(at.inputs)); }

  void perform(const Load& load, const Instruction& at) {
    std::optional<Array>& constant = slot(at).constant;
    if (!constant) constant = machine_.admit(load.constant, Memory::host, machine_.stream_);
    output(at) = *constant;
  }

  void perform(const Seed& seed, const Instruction& at) {
    const auto [next, is_first] = machine_.seeds_.try_emplace(seed.source, seed.first.value_or(0));
    if (is_first && !seed.first) {
      std::random_device entropy;
      next->second = std::uniform_int_distribution<uint64_t>()(entropy);
    }
    const uint64_t number = next->second++;
    Array scalar = machine_.pool_.take(DType::i64, {});
    transport().copy(scalar.tensor.data(), transport().memory(), &number, Memory::host, sizeof(number),
                     machine_.stream_);
    output(at) = std::move(scalar);
  }

  void perform(const Empty& empty, const Instruction& at) {
    output(at) = machine_.pool_.take(empty.type.dtype, evaluate(empty.type.shape, sizes_));
  }

  void perform(const Append& append, const Instruction& at) {
    const Tensor& stack = array(at.inputs[0]).tensor;
    const Tensor& part = array(at.inputs[1]).tensor;
    std::vector<int64_t> shape = part.shape();
    if (append.as_row) shape.insert(shape.begin(), 1);
    const int64_t rows = stack.shape()[0];
    const std::span row_shape = std::span(stack.shape()).subspan(1);
    if (rows > 0 &&
        (part.dtype() != stack.dtype() || !std::ranges::equal(row_shape, std::span(shape).subspan(1)))) {
      throw argument_error("it joins tensors that do not fit: {} cannot follow rows of {}", describe(part),
                           describe(stack.dtype(), row_shape));
    }
    shape[0] += rows;
    const size_t used = stack.bytes();
    const Memory memory = transport().memory();
    Array longer = machine_.pool_.extend(array(at.inputs[0]), part.dtype(), std::move(shape));
    std::byte* const start = longer.tensor.data();
    if (start != stack.data()) transport().copy(start, memory, stack.data(), memory, used, machine_.stream_);
    transport().copy(start + used, memory, part.data(), memory, part.bytes(), machine_.stream_);
    output(at) = std::move(longer);
  }

  // Integers.

  void perform(const Assign& assign, const Instruction&) { sizes_[assign.symbol] = value(assign.value); }

  void perform(const ReadScalar& read, const Instruction& at) {
    const Array& scalar = array(at.inputs[0]);
    if (scalar.tensor.size() != 1 || is_float(scalar.tensor.dtype()))
      throw argument_error("it needs one integer or bool, but got {}", describe(scalar.tensor));
    const auto number = value_as<int64_t>(read_element(on_host(scalar), 0));
    sizes_[read.symbol] = std::clamp(number, -Symbol::farthest, Symbol::farthest);
  }

  void perform(const ReadSize& read, const Instruction& at) {
    sizes_[read.symbol] = array(at.inputs[0]).tensor.shape().at(read.axis);
  }

  void perform(const ReadLength& read, const Instruction& at) { sizes_[read.symbol] = list(at).size(); }

  void perform(const ReadPresence& read, const Instruction& at) {
    sizes_[read.symbol] = std::holds_alternative<std::monostate>(registers_[at.inputs[0]]) ? 0 : 1;
  }

  // Optionals and sequences.

  void perform(const Unwrap&, const Instruction& at) {
    if (std::holds_alternative<std::monostate>(registers_[at.inputs[0]]))
      throw argument_error("the optional is empty");
    output(at) = registers_[at.inputs[0]];
  }

  void perform(const Collect&, const Instruction& at) {
    std::vector<Array> arrays;
    for (const Register input : at.inputs) arrays.push_back(array(input));
    output(at) = List(std::move(arrays));
  }

  void perform(const Pick& pick, const Instruction& at) { output(at) = list(at).at(value(pick.position)); }

  void perform(const Insert& insert, const Instruction& at) {
    output(at) =
        list(at).with(insert.position ? value(*insert.position) : list(at).size(), array(at.inputs[1]));
  }

  void perform(const Erase& erase, const Instruction& at) {
    output(at) = list(at).without(value(erase.position));
  }

  [[nodiscard]] plan::Transport& transport() const { return machine_.transport_; }
  [[nodiscard]] int64_t value(const Dim& size) const { return size.evaluate(sizes_); }
  [[nodiscard]] const Array& array(Register number) const { return array_in(registers_[number]); }
  [[nodiscard]] const List& list(const Instruction& at) const { return list_in(registers_[at.inputs[0]]); }
  Content& output(const Instruction& at) { return registers_[at.outputs[0]]; }

  Slot& slot(const Instruction& at) {
    std::unique_ptr<Slot>& kept = frame_.slots[at.number];
    if (!kept) kept = std::make_unique<Slot>();
    return *kept;
  }

  [[nodiscard]] std::vector<Content> contents(const Registers& numbers) const {
    std::vector<Content> found;
    found.reserve(numbers.size());
    for (const Register number : numbers)
      found.push_back(number != no_register ? registers_[number] : Content());
    return found;
  }

  void set(const Registers& numbers, std::vector<Content> given) {
    for (size_t k = 0; k < numbers.size(); ++k) registers_[numbers[k]] = std::move(given[k]);
  }

  /// A copy of its own.
  [[nodiscard]] Tensor on_host(const Array& source) const {
    Tensor copy(source.tensor.dtype(), source.tensor.shape());
    if (source.on_host != nullptr) {
      std::copy_n(source.on_host, copy.bytes(), copy.data());
    } else {
      transport().copy(copy.data(), Memory::host, source.tensor.data(), transport().memory(), copy.bytes(),
                       machine_.stream_);
      transport().wait(machine_.stream_);
    }
    return copy;
  }

  Machine& machine_;
  Frame& frame_;
  std::vector<Content> registers_;
  Sizes sizes_;
};

Machine::Machine(std::shared_ptr<const Program> program, plan::Transport& transport)
    : transport_(transport), pool_(transport), main_(std::make_unique<Frame>(std::move(program))) {}

Machine::~Machine() = default;

Array Machine::admit(const Tensor& tensor, Memory memory, Stream stream) {
  if (memory == transport_.memory()) return {tensor};
  Array copy = pool_.take(tensor.dtype(), tensor.shape());
  transport_.copy(copy.tensor.data(), transport_.memory(), tensor.data(), memory, tensor.bytes(), stream);
  copy.on_host = tensor.data();
  return copy;
}

std::vector<Content> Machine::run(std::vector<Content> inputs, const Sizes& sizes, Stream stream) {
  stream_ = stream;
  unchecked_.clear();
  return Execution(*this, *main_, std::move(inputs), sizes).results();
}

void Machine::check() {
  for (const auto& [address, runner] : std::exchange(unchecked_, {})) runner->synchronize();
}

}  // namespace camshaft::flow
