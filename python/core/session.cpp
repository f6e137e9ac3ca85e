#include "session.h"

#include <fmt/core.h>

#include <chrono>

namespace camshaft::python {

Data data_of(const Values& values) {
  Data data;
  for (const auto& [name, value] : values) {
    Datum& datum = data[name];
    if (const auto* array = std::get_if<Array>(&value)) {
      datum = array->tensor();
    } else if (const auto* arrays = std::get_if<std::vector<Array>>(&value)) {
      auto& sequence = datum.emplace<Sequence>();
      for (const Array& item : *arrays) sequence.push_back(item.tensor());
    }
  }
  return data;
}

Values values_of(Data data) {
  Values values;
  for (auto& [name, datum] : data) {
    Value& value = values[name];
    if (auto* tensor = std::get_if<Tensor>(&datum)) {
      value = Array::of(std::move(*tensor));
    } else if (auto* sequence = std::get_if<Sequence>(&datum)) {
      auto& arrays = value.emplace<std::vector<Array>>();
      for (Tensor& item : *sequence) arrays.push_back(Array::of(std::move(item)));
    }
  }
  return values;
}

bool heed_signals() {
  // Taking the GIL from a busy thread costs milliseconds, and a loop may ask every microsecond.
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds interval(100);
  thread_local Clock::time_point next;
  if (Clock::now() < next) return true;
  const nb::gil_scoped_acquire gil;
  next = Clock::now() + interval;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  return true;
}

Session::Session(SharedEngine shared)
    : shared_(std::move(shared)), context_(shared_.engine.create_context()) {
  context_.set_keep_going(heed_signals);
}

Values Session::run(const Values& inputs) {
  const std::scoped_lock lock(turn_);
  return values_of(context_.run_data(data_of(inputs)));
}

Arrays Session::enqueue(const Arrays& inputs, const Arrays& outputs, Memory memory, Stream stream,
                        bool wait) {
  const std::scoped_lock lock(turn_);
  for (const auto& [name, array] : inputs) {
    check_place(name, array);
    context_.set_input(name, array.dtype, array.shape, array.data, array.memory());
  }
  // Bindings last, and one from an earlier call would point at memory that is gone.
  for (const Port& port : shared_.engine.inputs()) {
    if (inputs.contains(port.name)) continue;
    throw Error(Error::Kind::argument,
                fmt::format("input \"{}\" was not given; the model takes {}", port.name, describe(port)));
  }
  Arrays results;
  for (const Port& port : shared_.engine.outputs()) {
    if (const auto given = outputs.find(port.name); given != outputs.end()) {
      bind_given_output(port, given->second);
    } else {
      bind_new_output(port, results[port.name], memory, stream);
    }
  }
  try {
    context_.enqueue(stream);
  } catch (...) {
    try {
      context_.synchronize();  // A run that stopped halfway may still be using the arrays.
    } catch (const Error&) {   // NOLINT(bugprone-empty-catch): the first failure is the one to report.
    }
    throw;
  }
  if (wait) context_.synchronize();
  return results;
}

Timing Session::benchmark(const Values& inputs, double seconds) {
  const std::scoped_lock lock(turn_);
  return context_.benchmark_data(data_of(inputs), seconds);
}

std::vector<double> Session::profile(const Values& inputs) {
  const std::scoped_lock lock(turn_);
  return context_.profile_data(data_of(inputs));
}

Roofline Session::roofline(const Values& inputs) {
  const std::scoped_lock lock(turn_);
  return context_.roofline(data_of(inputs));
}

void Session::check_place(std::string_view name, const Array& array) const {
  if (!array.is_dense()) throw Error(Error::Kind::argument, fmt::format("\"{}\" is not contiguous", name));
  if (!array.gpu || array.gpu == shared_.gpu) return;
  throw Error(Error::Kind::argument, fmt::format("\"{}\" is on cuda:{}, but the engine runs on {}", name,
                                                 *array.gpu, shared_.engine.device()))
      .hint(fmt::format("move the tensor, or build the engine with device=\"cuda:{}\"", *array.gpu));
}

void Session::bind_given_output(const Port& port, const Array& array) {
  check_place(port.name, array);
  const auto refusal = [&](std::string_view why) {
    return Error(Error::Kind::argument, fmt::format("output \"{}\" {}", port.name, why));
  };
  if (port.is_measured) throw refusal("has a shape that only the run reveals").hint("leave it out of `out`");
  if (!array.writable) throw refusal("was given a read-only array");
  if (const auto shape = context_.output_shape(port.name);
      array.dtype != port.dtype || array.shape != shape) {
    throw refusal(fmt::format("is {}, but was given {}", describe(port.dtype, shape),
                              describe(array.dtype, array.shape)));
  }
  context_.set_output(port.name, array.data, array.bytes(), array.memory());
}

void Session::bind_new_output(const Port& port, Array& result, Memory memory, Stream stream) {
  const auto allocate = [=, this, &result, dtype = port.dtype](std::span<const int64_t> shape, size_t = 0) {
    result = {.dtype = dtype, .shape = {shape.begin(), shape.end()}};
    if (memory == Memory::host) {
      result = Array::of(Tensor(dtype, result.shape));
    } else {
      result.gpu = shared_.gpu;
      result.loan = shared_.pool->lend(shared_.engine, result.bytes(), stream);
      result.data = result.loan->data();
    }
    return result.data;
  };
  if (port.is_measured) {
    context_.set_output_allocator(port.name, allocate, memory);
  } else {
    allocate(context_.output_shape(port.name));
    context_.set_output(port.name, result.data, result.bytes(), memory);
  }
}

}  // namespace camshaft::python
