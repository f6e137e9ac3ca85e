// The tuner's check of one output against the general tactic's. Both buffers started as all ones, so a gap or
// an element that only one kernel wrote shows as well. Each thread reports its own tally.
//
// The launcher provides `Element`.

template <class T>
__forceinline__ bool is_untouched(const T* element) {
  bool all_ones = true;
  for (int i = 0; i < sizeof(T); ++i) all_ones &= reinterpret_cast<const u8*>(element)[i] == 0xff;
  return all_ones;
}

extern "C" __global__ void __launch_bounds__(kThreads) compare(const __grid_constant__ Arguments args) {
  constexpr bool kRounds = kIsFloat<Wide<Element>>;
  const float relative = args.bounds[0];
  const float absolute = args.bounds[1];
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  float magnitude = 0;
  float finite = 0;
  float different = 0;
  float misplaced = 0;
  wait_for_earlier_kernels();
  for (i64 i = thread; i < args.count; i += gridDim.x * kThreads) {
    const auto got = widen(args.got[i]);
    const auto expected = widen(args.expected[i]);
    if constexpr (kRounds) {
      const float size = fn::abs(expected);
      const bool is_finite = size < 3e38f;
      magnitude += is_finite ? size : 0;
      finite += is_finite;
      const bool same = got == expected || (got != got && expected != expected);
      different += !same && !(is_finite && fn::abs(got - expected) <= relative * size + absolute);
      if (got != got || expected != expected)
        misplaced += is_untouched(args.got + i) != is_untouched(args.expected + i);
    } else {
      different += got != expected && !(kIsByte<Element> && fn::abs(f32(got) - f32(expected)) <= absolute);
    }
  }
  const float tally[] = {magnitude, finite, different, misplaced};
  store_run<16>(args.out + 4 * thread, tally);
}
