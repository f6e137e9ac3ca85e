#include "calibration/batcher.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace camshaft::calibration {
namespace {

/// An array stays whole up to these sizes if its first axis may be other than a batch.
constexpr size_t most_rows_together = 64;
constexpr size_t most_bytes_together = size_t{1} << 20;

bool is_named_for(const Axis& axis, std::initializer_list<std::string_view> words) {
  if (axis.name.ends_with("_0")) return false;  // It has no name, and is called after its input.
  const std::string name = lower_case(axis.name);
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

/// Recurrent models may put time first, and cutting along that would change what they see.
bool share_batch_axis(const std::vector<Port>& inputs) {
  const auto begins_with_batch = [&](const Port& input) {
    if (input.axes.empty() || input.is_optional) return false;
    const Axis& own = input.axes[0];
    const Axis& first = inputs[0].axes[0];
    return own.size == first.size && own.size != 0 && own.name == first.name &&
           !is_named_for(own, {"seq", "time", "len", "step", "frame", "token"});
  };
  return std::ranges::all_of(inputs, begins_with_batch) &&
         std::ranges::any_of(inputs, [](const Port& input) { return input.axes.size() > 1; });
}

size_t bytes_in(const Sample& sample) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : sample.tensors) bytes += tensor.bytes();
  return bytes;
}

bool have_equal_shapes(const Sample& a, const Sample& b) {
  return std::ranges::equal(a.tensors, b.tensors, [](const auto& left, const auto& right) {
    return left.second.shape() == right.second.shape();
  });
}

Error missing_array(const Port& input, const std::vector<Port>& inputs, const media::Arrays& arrays) {
  std::vector<std::string> names;
  for (const auto& [name, open] : arrays) names.push_back(in_quotes(name));
  Error error = argument_error("there is no array for input {}", in_quotes(input.name));
  error.detail(fmt::format("this holds {}", names.empty() ? "nothing" : join(names, ", ")));
  for (const Port& port : inputs)
    error.detail(fmt::format("the model takes {}  {}", in_quotes(port.name), describe(port)));
  return error.hint(
      "give an array for each input under its name, as numpy.savez(path, **inputs) or a dict does");
}

}  // namespace

/// One input's samples in one array.
class Batcher::Stack {
 public:
  Stack(const Port& input, bool has_batch_axis, media::ArrayReader array)
      : input_(input), array_(std::move(array)) {
    // Integers for a float input are most likely pixels that nobody has scaled.
    if (is_float(array_.dtype) != is_float(input.dtype))
      throw misfit().hint(fmt::format("give {} values, prepared as they are for inference", input.dtype));
    const bool is_row = !input.axes.empty() && (has_batch_axis || input.axes[0].size == 1);
    const std::span axes = std::span(input.axes).subspan(is_row ? 1 : 0);
    const size_t rank = input.has_rank ? axes.size() : array_.shape.size();
    if (array_.shape.size() < rank || array_.shape.size() > rank + (is_row ? 2 : 1)) throw misfit();

    const auto first_own = array_.shape.end() - static_cast<ptrdiff_t>(rank);
    shape_.assign(first_own, array_.shape.end());
    const auto admits = [](const Axis& axis, int64_t size) { return axis.size < 0 || axis.size == size; };
    if (input.has_rank && !std::ranges::equal(axes, shape_, admits)) throw misfit();
    if (is_row) shape_.insert(shape_.begin(), 1);
    count_ = std::accumulate(array_.shape.begin(), first_own, size_t{1}, std::multiplies());
  }

  [[nodiscard]] const std::string& name() const { return input_.name; }
  [[nodiscard]] size_t count() const { return count_; }

  /// An array of one sample, such as a threshold, goes with each of another's.
  Tensor next() {
    if (count_ == 1 && last_) return *last_;
    Tensor stored(array_.dtype, shape_);
    array_.read({stored.data(), stored.bytes()});
    last_ = stored.converted(input_.dtype);
    if (!is_float(stored.dtype()) &&
        !std::ranges::equal(bytes_of(last_->converted(stored.dtype())), bytes_of(stored)))
      throw misfit().detail("some of its values do not fit that type");
    return *last_;
  }

 private:
  static std::span<const std::byte> bytes_of(const Tensor& tensor) { return {tensor.data(), tensor.bytes()}; }

  [[nodiscard]] Error misfit() const {
    return argument_error("this holds {}, but input {} takes {}", describe(array_.dtype, array_.shape),
                          in_quotes(input_.name), describe(input_));
  }

  const Port& input_;
  media::ArrayReader array_;
  std::vector<int64_t> shape_;
  size_t count_ = 0;
  std::optional<Tensor> last_;
};

Tensors Batch::inputs() const {
  if (size == 1) return samples[0].tensors;
  Tensors joined;
  for (const auto& [name, first] : samples[0].tensors) {
    std::vector<int64_t> shape = first.shape();
    shape[0] = static_cast<int64_t>(size);
    Tensor& rows = joined[name] = Tensor(first.dtype(), shape);
    for (size_t k = 0; k < size; ++k)
      std::copy_n(samples[k % samples.size()].tensors.at(name).data(), first.bytes(),
                  rows.data() + k * first.bytes());
  }
  return joined;
}

Batcher::Batcher(std::vector<Port> inputs, Interval first_axis, BatchVisitor visit)
    : inputs_(std::move(inputs)), visit_(std::move(visit)) {
  if (const auto sequence = std::ranges::find_if(inputs_, &Port::is_sequence); sequence != inputs_.end()) {
    throw argument_error("input {} is a sequence, which calibration data cannot hold",
                         in_quotes(sequence->name))
        .hint("give a calibration cache, or a model that is quantised already");
  }
  has_batch_axis_ = share_batch_axis(inputs_);
  if (!has_batch_axis_) return;
  least_ = std::max<int64_t>(first_axis.least, 1);
  usual_ = std::max<size_t>(inputs_[0].axes[0].usual, least_);
  keeps_arrays_whole_ =
      first_axis.most == Interval::unbounded && !is_named_for(inputs_[0].axes[0], {"batch"});
}

Port Batcher::picture_input() const {
  if (inputs_.size() != 1) {
    throw argument_error("pictures can calibrate a model with one input, but this one has {}", inputs_.size())
        .hint("save .npz files that hold an array for each input");
  }
  Port input = inputs_[0];
  for (Axis& axis : input.axes) axis.size = axis.usual;
  if (input.axes.size() == 4 && has_batch_axis_) input.axes[0].size = 1;
  return input;
}

std::vector<Batcher::Stack> Batcher::open_stacks(const media::Arrays& arrays) const {
  std::vector<Stack> stacks;
  for (size_t k = 0; k < inputs_.size(); ++k) {
    auto found = arrays.find(inputs_[k].name);
    if (found == arrays.end()) found = arrays.find(media::positional_name(k));
    if (found == arrays.end() && arrays.size() == 1 && inputs_.size() == 1) found = arrays.begin();
    if (found != arrays.end()) {
      stacks.emplace_back(inputs_[k], has_batch_axis_, found->second());
    } else if (!inputs_[k].is_optional) {
      throw missing_array(inputs_[k], inputs_, arrays);
    }
  }
  return stacks;
}

bool Batcher::add(const std::string& source, const media::Arrays& arrays,
                  const std::function<void(size_t, size_t)>& on_sample) {
  const auto at_source = [&](const auto& work) {
    try {
      return work();
    } catch (Error& error) {
      throw error.within(source);
    }
  };
  std::vector<Stack> stacks = at_source([&] { return open_stacks(arrays); });
  size_t count = 1;
  for (const Stack& stack : stacks) {
    if (stack.count() == 1) continue;
    if (count != 1 && stack.count() != count) {
      throw argument_error("input {} has {} samples, but another has {}", in_quotes(stack.name()),
                           stack.count(), count)
          .within(source);
    }
    count = stack.count();
  }
  for (size_t k = 0; k < count; ++k) {
    on_sample(k, count);
    ++count_;
    Sample sample = {count == 1 ? source : fmt::format("{}, sample {}", source, k)};
    for (Stack& stack : stacks) sample.tensors[stack.name()] = at_source([&] { return stack.next(); });
    if (!pending_.empty() && !have_equal_shapes(pending_[0], sample) && !flush()) return false;
    pending_.push_back(std::move(sample));
    if (is_full(k + 1 == count) && !flush()) return false;
  }
  return true;
}

size_t Batcher::finish() {
  if (!pending_.empty()) flush();
  return count_;
}

bool Batcher::is_full(bool array_has_ended) const {
  const size_t rows = pending_.size();
  if (!keeps_arrays_whole_) return rows == usual_;
  return array_has_ended || rows == most_rows_together || rows * bytes_in(pending_[0]) >= most_bytes_together;
}

bool Batcher::flush() {
  const size_t size = std::max(pending_.size(), least_);
  return visit_({std::exchange(pending_, {}), size});
}

}  // namespace camshaft::calibration
