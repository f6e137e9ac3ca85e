// An engine's steps, as the layers of trtexec's reports.
#pragma once

#include <string>
#include <vector>

#include "camshaft/engine.h"
#include "settings.h"
#include "summary.h"

namespace camshaft::camexec {

struct LayerTensor {
  std::string name;
  Shape shape;  ///< -1 for an open size.
  std::string type;
};

struct Layer {
  std::string name;  ///< Its ONNX nodes. No two layers share it.
  const StepInfo* step = nullptr;
  std::vector<LayerTensor> inputs;
  LayerTensor output;
};

std::vector<Layer> layers_of(const Engine& engine);

struct LayerTime {
  std::string name;
  Statistics times;
  double percentage = 0;
};

struct LayerProfile {
  int64_t count = 0;
  std::vector<LayerTime> layers;
};

/// Times each layer by itself, several times over.
LayerProfile profile_layers(const Engine& engine, const Data& inputs, const Settings& settings);
void print_layer_profile(const LayerProfile& profile);

}  // namespace camshaft::camexec
