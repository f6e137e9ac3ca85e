#pragma once

#include "camshaft/engine.h"
#include "settings.h"

namespace camshaft::camexec {

/// Loads the engine, or builds and saves it, and says where it runs.
Engine obtain_engine(const Settings& settings);

}  // namespace camshaft::camexec
