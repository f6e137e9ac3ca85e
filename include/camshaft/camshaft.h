// Camshaft's whole public interface.
#pragma once

#include "camshaft/annotation.h"     // IWYU pragma: export
#include "camshaft/batching.h"       // IWYU pragma: export
#include "camshaft/comparison.h"     // IWYU pragma: export
#include "camshaft/dataflow.h"       // IWYU pragma: export
#include "camshaft/engine.h"         // IWYU pragma: export
#include "camshaft/error.h"          // IWYU pragma: export
#include "camshaft/faults.h"         // IWYU pragma: export
#include "camshaft/file.h"           // IWYU pragma: export
#include "camshaft/gpu.h"            // IWYU pragma: export
#include "camshaft/media.h"          // IWYU pragma: export
#include "camshaft/memory.h"         // IWYU pragma: export
#include "camshaft/npy_file.h"       // IWYU pragma: export
#include "camshaft/options.h"        // IWYU pragma: export
#include "camshaft/outline.h"        // IWYU pragma: export
#include "camshaft/port_types.h"     // IWYU pragma: export
#include "camshaft/roofline.h"       // IWYU pragma: export
#include "camshaft/sanitize.h"       // IWYU pragma: export
#include "camshaft/serialization.h"  // IWYU pragma: export
#include "camshaft/stream.h"         // IWYU pragma: export
#include "camshaft/tensor.h"         // IWYU pragma: export
#include "camshaft/video.h"          // IWYU pragma: export
