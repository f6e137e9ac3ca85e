#include "camshaft/port_types.h"

#include "engine/builder.h"
#include "onnx/edit/retyping.h"

namespace camshaft {

Engine build_with_port_types(const std::filesystem::path& path, const PortTypes& types,
                             const Options& options) {
  engine::ModelFile file = engine::read_model_file(path, engine::Accept::engine_or_onnx, Reporter(options));
  if (!types.empty()) file.origin.source = onnx::retyped(file.origin.source, types);
  return engine::Builder(std::move(file), options).build();
}

}  // namespace camshaft
