#include "cuda/recent_replays.h"

#include "cuda/device_test.h"

namespace camshaft::cuda {
namespace {

using KeptGraphs = DeviceTest;

TEST_F(KeptGraphs, AreThoseOfTheLatestPatternsOfPasses) {
  const Context context = Context::for_device(0);
  const auto scope = context.enter();
  const OwnedStream stream = make_stream();
  RecentReplays replays;
  const auto is_recorded_for = [&](int passes) {
    Call call;
    call.passes = passes;
    bool recorded = false;
    replays.note_change();
    replays.find_or({&call, 1}, [&] {
      recorded = true;
      return Replay({}, stream.get(), false);
    });
    return recorded;
  };
  constexpr int kept = RecentReplays::most_kept;
  for (int passes = 0; passes < kept; ++passes) EXPECT_TRUE(is_recorded_for(passes));
  for (int passes = kept - 1; passes >= 0; --passes) EXPECT_FALSE(is_recorded_for(passes));
  EXPECT_TRUE(is_recorded_for(kept));
  EXPECT_FALSE(is_recorded_for(0));
  EXPECT_TRUE(is_recorded_for(kept - 1));
}

}  // namespace
}  // namespace camshaft::cuda
