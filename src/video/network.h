#pragma once

#include "video/input.h"

namespace camshaft::video {

struct Network {
  Engine engine;
  NetworkInput input;
};

/// The engine that a config asks for. Logs its inputs and outputs.
Network open_network(const Config& config, Options options);

}  // namespace camshaft::video
