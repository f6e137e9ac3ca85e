#pragma once

#include <map>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "array.h"

namespace camshaft::python {

using Arrays = std::map<std::string, Array>;
using Value = std::variant<std::monostate, Array, std::vector<Array>>;
using Values = std::map<std::string, Value>;

Data data_of(const Values& values);
Values values_of(Data data);

/// Runs Python's signal handlers now and then, and throws what they raise. It takes the GIL when it needs it.
bool heed_signals();

/// An engine, with what its contexts share in Python.
struct SharedEngine {
  Engine engine;
  std::optional<int> gpu;
  std::shared_ptr<DevicePool> pool = std::make_shared<DevicePool>();
};

/// A context for Python, whose threads take turns in it. Call it without the GIL.
class Session {
 public:
  explicit Session(SharedEngine shared);

  Values run(const Values& inputs);
  /// Runs on every input where it lies, fills `outputs`, and gives the other outputs in new `memory`.
  Arrays enqueue(const Arrays& inputs, const Arrays& outputs, Memory memory, Stream stream, bool wait);
  Timing benchmark(const Values& inputs, double seconds);
  std::vector<double> profile(const Values& inputs);
  Roofline roofline(const Values& inputs);

 private:
  void check_place(std::string_view name, const Array& array) const;
  void bind_given_output(const Port& port, const Array& array);
  void bind_new_output(const Port& port, Array& result, Memory memory, Stream stream);

  SharedEngine shared_;
  std::mutex turn_;
  Context context_;
};

}  // namespace camshaft::python
