// Simplifying an ONNX model, or cutting a part out of it, into another ONNX file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "camshaft/options.h"

#pragma GCC visibility push(default)
namespace camshaft {

struct Surgery {
  /// Tensors that become inputs. Whatever only led to them goes.
  std::vector<std::string> from;
  /// Tensors that become the outputs, unless there are none.
  std::vector<std::string> to;
  bool folds_constants = true;
};

struct Sanitized {
  /// An input or output of the new model.
  struct Declaration {
    std::string name;
    std::string type;  ///< For example "f32[batch,3,224,224]".
  };

  size_t nodes_before = 0;  ///< In the main graph, and in the branches that were moved into it.
  size_t nodes_after = 0;
  size_t folded = 0;  ///< The rest of the difference was dead, or cut away.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<std::filesystem::path> files;  ///< The model, then its external data if it has any.
};

/// Writes the model in the ONNX or engine file `from` to `to`, without its dead nodes and with all else that
/// is not asked to change. Of `options`, it uses the shapes, which it fixes, the plugins and the callbacks.
/// It never overwrites what it reads.
Sanitized sanitize(const std::filesystem::path& from, const std::filesystem::path& to,
                   const Surgery& surgery = {}, const Options& options = {});

}  // namespace camshaft
#pragma GCC visibility pop
