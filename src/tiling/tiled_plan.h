#pragma once

#include <memory>
#include <vector>

#include "plan/backend.h"
#include "tiling/partition.h"

namespace camshaft::tiling {

/// One plan that runs those of the parts, tile by tile. Its steps are theirs, in order, and so is what it
/// saves. With no parts, it is the one plan given.
std::shared_ptr<const plan::Plan> assemble(Partition partition,
                                           std::vector<std::shared_ptr<const plan::Plan>> plans,
                                           std::shared_ptr<const plan::Backend> backend);

/// One plan for each partition, from those that were saved in order. None if they cannot be used here.
std::vector<std::shared_ptr<const plan::Plan>> restore(std::span<const Partition> partitions,
                                                       ByteReader& reader,
                                                       const std::shared_ptr<const plan::Backend>& backend,
                                                       const Reporter& reporter);

}  // namespace camshaft::tiling
