// Pictures that are cut into windows, as in a Swin transformer.
#include "passes/fixture.h"

namespace camshaft::testing {
namespace {

class Windows : public PassTest {
 protected:
  Value* cut(Value* picture) {
    return reshape(transpose(reshape(picture, {batch_, 2, 3, 2, 2, 8}), {0, 1, 3, 2, 4, 5}),
                   {batch_ * 4, 6, 8});
  }
  Value* project(Value* rows) { return matmul(rows, weights({8, 8})); }

  Dim batch_ = open_size("batch", 2);
  Value* picture_ = input({batch_, 6, 4, 8});
};

TEST_F(Windows, ANormalisationMakesItsRowsInTheirOrder) {
  output(project(cut(softmax(picture_, 3))));
  EXPECT_EQ(optimized(), "Reduce MatMul");
}

TEST_F(Windows, ANormalisationAcrossRowsKeepsItsOwnOrder) {
  output(project(cut(softmax(picture_, 2))));
  EXPECT_EQ(optimized(), "Reduce Reshape Transpose Reshape MatMul");
}

TEST_F(Windows, AnEpilogueReadsThroughThem) {
  output(binary(Fn::max, project(input({batch_ * 4, 6, 8})), cut(picture_)));
  EXPECT_EQ(optimized(), "MatMul");
}

}  // namespace
}  // namespace camshaft::testing
