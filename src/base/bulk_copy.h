// Copying a model's weights, where most of the time goes on the first touch of each page.
#pragma once

#include <cstddef>
#include <span>

#include "base/bytes.h"

namespace camshaft {

/// As `memcpy`, but several cores share a large copy. For builds, not for inference.
void bulk_copy(std::byte* to, std::span<const std::byte> from);

/// The same, into memory of its own.
Blob bulk_copy_of(const Blob& blob);

}  // namespace camshaft
