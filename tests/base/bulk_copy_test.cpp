#include "base/bulk_copy.h"

#include <gtest/gtest.h>

namespace camshaft {
namespace {

TEST(BulkCopy, CopiesEveryByteOfAnySize) {
  for (const size_t size : {0, 1, (1 << 20) - 1, 2 << 20, (5 << 20) + 3}) {
    std::string text(size, '\0');
    for (size_t k = 0; k < size; ++k) text[k] = static_cast<char>(k % 251);
    EXPECT_TRUE(bulk_copy_of(Blob::copy_of(text)).text() == text) << size;
  }
}

}  // namespace
}  // namespace camshaft
