// Chains of depthwise filters on planar f32 channels. A block takes a tile of the output. For each chain and
// channel it fetches the tile with its halo, and passes that from filter to filter between two buffers in
// shared memory, a little smaller each time. A thread sums a patch of `kPatchRows` x `kRun` pixels.
//
// A buffer's corner is that of the first window, so every filter reads whole, aligned runs. A thread meets
// the same pixels in every channel, so their totals need no barrier and always grow in the same order.
//
// The launcher provides `Filter<k>` for the filters of all the chains in order, `Total<k>`, and `Planes`.

constexpr int kRun = 4;
constexpr int kTotalFloats = kTileRows * kTotalPitch;

struct Tile {
  int image;
  int top, left;
  int first_channel, end_channel;
};

/// What a filter's expressions are made of: its sum, then its parameters.
struct Terms {
  f32 sum;
  const f32* parameters;

  __forceinline__ f32 operator[](int term) const { return term == 0 ? sum : parameters[term - 1]; }
};

__forceinline__ f32* buffer(int parity) {
  return reinterpret_cast<f32*>(shared_memory()) + parity * kBufferFloats;
}
__forceinline__ f32* table_row(int channel) { return buffer(2) + channel % 2 * kColumns; }

template <int kTotal>
__forceinline__ f32* total_on_chip() {
  return buffer(2) + 2 * kColumns + Total<kTotal>::kSlot * kTotalFloats;
}

template <int kTotal>
__forceinline__ f32* finished_total(const Arguments& args) {
  if constexpr (kTotal < kParkedTotals) {
    return args.parked + (i64(blockIdx.x) * kParkedTotals + kTotal) * kTotalFloats;
  } else {
    return total_on_chip<kTotal>();
  }
}

template <int kTotal>
__forceinline__ f32* growing_total(const Arguments& args) {
  return kTotalsOnChip ? total_on_chip<kTotal>() : finished_total<kTotal>(args);
}

template <int kTotal, int kEnd>
__forceinline__ void start_totals(const Arguments& args, int place) {
  if constexpr (kTotal < kEnd) {
    const f32 none = Total<kTotal>::identity();
    store_run<16>(growing_total<kTotal>(args) + place, {none, none, none, none});
    start_totals<kTotal + 1, kEnd>(args, place);
  }
}

/// Makes room in shared memory for the next chain's.
template <int kTotal, int kEnd>
__forceinline__ void park_totals(const Arguments& args, int place) {
  if constexpr (kTotalsOnChip && kTotal < smaller(kEnd, kParkedTotals)) {
    const auto run = load_run<kRun, 16>(total_on_chip<kTotal>() + place);
    store_run<16>(finished_total<kTotal>(args) + place, {run[0], run[1], run[2], run[3]});
    park_totals<kTotal + 1, kEnd>(args, place);
  }
}

/// Starts to copy what the chain that begins with `F` needs of one channel. A thread keeps to one column.
template <class F>
__forceinline__ void fetch(const Arguments& args, const Tile& tile, int channel, f32* to) {
  constexpr int kWidth = F::kFetchesRuns ? kRun : 1;
  constexpr int kAcross = (F::kRuns + ceil_div(F::kTapsX - 1, kRun)) * kRun / kWidth;
  constexpr int kDown = kThreads / kAcross;
  constexpr int kRows = F::kRows + F::kTapsY - 1;
  const int column = threadIdx.x % kAcross * kWidth;
  const int top = tile.top - F::kLeadY - F::kPadY;
  const int x = tile.left - F::kLeadX - F::kPadX + column;
  const int count = u32(x) < args.in_width ? smaller(args.in_width - x, kWidth) : 0;
  const f32* const first =
      args.input + (i64(tile.image) * args.image_stride + i64(channel) * args.channel_stride +
                    (count > 0 ? x * args.x_stride : 0));
#pragma unroll(F::kFetchesRuns ? 1 : 8)
  for (int row = threadIdx.x < kDown * kAcross ? threadIdx.x / kAcross : kRows; row < kRows; row += kDown) {
    const bool exists = u32(top + row) < args.in_height;
    const f32* const from = first + (exists ? top + row : 0) * args.y_stride;
    if constexpr (F::kFetchesRuns) {
      copy_async(to + row * kPitch + column, from, exists ? count * 4 : 0);
    } else {
      to[row * kPitch + column] = exists && count > 0 ? *from : 0;
    }
  }
#pragma unroll 1
  for (int place = threadIdx.x * kRun; place < kColumns; place += kThreads * kRun)
    copy_async(table_row(channel) + place, args.table + i64(channel) * kColumns + place);
  commit_copies();
}

__forceinline__ void add_tap(f32 (&sums)[kRun], const auto& pixels, const auto& line, int tap) {
#pragma unroll
  for (int lane = 0; lane < kRun; ++lane) sums[lane] = fmaf(pixels[tap + lane], line[tap], sums[lane]);
}

/// Takes `kLinesAtOnce` lines of taps in each trip, which keeps the code within the instruction cache. A trip
/// reads each row of pixels once, while it adds the row before to every row of sums that it bears on.
template <class F>
__forceinline__ void sum_patch(f32 (&sums)[F::kTallest][kRun], int patch_rows, const f32* corner,
                               const f32* weights) {
  constexpr int kLine = ceil_div(F::kTapsX, kRun) * kRun;
  constexpr int kSpan = ceil_div(F::kTapsX + kRun - 1, kRun) * kRun;
  constexpr int kLines = F::kLinesAtOnce;
  constexpr int kRows = F::kTallest + kLines - 1;
#pragma unroll 1
  for (int first = 0; first < F::kTapsY; first += kLines) {
    Run<f32, kLine> lines[kLines];
    Run<f32, kSpan> pixels[kRows];
    const auto load = [&](int row) {
      if (row < kRows) pixels[row] = load_run<kSpan, 16>(corner + (first + row) * kPitch);
      if (row < kLines) lines[row] = load_run<kLine, 16>(weights + (first + row) * kLine);
    };
    load(0);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row >= F::kShortest + kLines - 1 && row >= patch_rows + kLines - 1) break;
      load(row + 1);
      const auto bears_on = [&](int out) { return out <= row && row - out < kLines; };
#pragma unroll
      for (int tap = 0; tap < F::kTapsX; ++tap) {
#pragma unroll
        for (int out = 0; out < F::kShortest; ++out) {
          if (bears_on(out)) add_tap(sums[out], pixels[row], lines[row - out], tap);
        }
      }
#pragma unroll
      for (int out = F::kShortest; out < F::kTallest; ++out) {
        if (!bears_on(out)) continue;
        if (out >= patch_rows) break;
#pragma unroll
        for (int tap = 0; tap < F::kTapsX; ++tap) add_tap(sums[out], pixels[row], lines[row - out], tap);
      }
    }
  }
}

template <class F, int kTotal = F::kFirstTotal>
__forceinline__ void add_to_totals(const Arguments& args, const f32 (&sums)[F::kTallest][kRun],
                                   const f32* parameters, int top, int run) {
  if constexpr (kTotal < F::kEndTotal) {
    using T = Total<kTotal>;
    const int first_row = top - F::kLeadY;
    const int own_run = run - F::kLeadX / kRun;
    if (u32(own_run) >= ceil_div(kTileColumns + F::kLeadX % kRun, kRun)) return;
    f32* const corner = growing_total<kTotal>(args) + (first_row * kTotalPitch + own_run * kRun);
    const auto is_in_tile = [&](int row) { return row < F::kPatchRows && u32(first_row + row) < kTileRows; };
    // A load cannot overtake a store, so a few go first.
    constexpr int kBatch = 4;
#pragma unroll
    for (int first = 0; first < F::kPatchRows; first += kBatch) {
      Run<f32, kRun> earlier[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (!kCacheAdds && is_in_tile(first + i))
          earlier[i] = load_run<kRun, 16>(corner + (first + i) * kTotalPitch);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (!is_in_tile(first + i)) continue;
        f32 totals[kRun];
#pragma unroll
        for (int lane = 0; lane < kRun; ++lane) {
          const f32 element = T::element(Terms{sums[first + i][lane], parameters});
          totals[lane] = kCacheAdds ? element : T::join(earlier[i][lane], element);
        }
        if constexpr (kCacheAdds) {
          add_to_memory(corner + (first + i) * kTotalPitch, totals);
        } else {
          store_run<16>(corner + (first + i) * kTotalPitch, totals);
        }
      }
    }
    add_to_totals<F, kTotal + 1>(args, sums, parameters, top, run);
  }
}

__forceinline__ f32* output_at(const Arguments& args, int image, int channel, int y, int x) {
  return args.out + (i64(image) * args.out_stride0 + i64(channel) * args.out_stride1 +
                     i64(y) * args.out_stride2 + i64(x) * args.out_stride3);
}

__forceinline__ void store_output(const Arguments& args, const Tile& tile, int channel, int row, int run,
                                  const f32 (&values)[kRun]) {
  const int y = tile.top + row;
  const int x = tile.left + run * kRun;
  if (row >= kTileRows || y >= args.out_height || x >= args.out_width) return;
  const int count = smaller(kRun, args.out_width - x);
  if constexpr (kStoresRuns) {
    store_run<16>(output_at(args, tile.image, channel, y, x), values, count);
  } else {
#pragma unroll
    for (int lane = 0; lane < kRun; ++lane) {
      if (lane < count) *output_at(args, tile.image, channel, y, x + lane) = values[lane];
    }
  }
}

/// Hands one run of sums on to the next filter or the output.
template <class F>
__forceinline__ void finish_run(const Arguments& args, const Tile& tile, int channel, int row, int run,
                                const f32 (&sums)[kRun], f32* to) {
  const f32* const parameters = table_row(channel) + F::kParameters;
  f32 values[kRun];
#pragma unroll
  for (int lane = 0; lane < kRun; ++lane) values[lane] = F::step(Terms{sums[lane], parameters});
  if constexpr (!F::kEndsChain) {
    store_run<16>(to + row * kPitch + run * kRun, values);
  } else if constexpr (kPlanes == 0) {
    store_output(args, tile, channel, row, run, values);
  }
}

/// What a patch has put beyond the filter's own result must be the next filter's padding.
template <class F>
__forceinline__ void restore_padding(const Arguments& args, const Tile& tile, int top, int run, f32* to) {
  const auto exists = [&](int row, int lane) {
    return u32(tile.top - F::kLeadY + top + row) < args.in_height + F::kGrowthY &&
           u32(tile.left - F::kLeadX + run * kRun + lane) < args.in_width + F::kGrowthX;
  };
  if (exists(0, 0) && exists(F::kPatchRows - 1, kRun - 1)) return;
#pragma unroll 1
  for (int i = 0; i < F::kPatchRows * kRun; ++i) {
    if (!exists(i / kRun, i % kRun)) to[(top + i / kRun) * kPitch + run * kRun + i % kRun] = 0;
  }
}

/// Calls `work` with `Filter<number>`, which need not be known until the run.
template <int kCandidate = 0, class Work>
__forceinline__ void with_filter(int number, Work work) {
  if (kCandidate + 1 == kFilters || number == kCandidate) {
    work(Filter<kCandidate>());
  } else if constexpr (kCandidate + 1 < kFilters) {
    with_filter<kCandidate + 1>(number, work);
  }
}

/// Filters with the same taps share one copy of the sums' loop, that of `Like`. Only whole warps enter it.
template <class Like>
__forceinline__ void run_filter(const Arguments& args, const Tile& tile, int number, int channel,
                                const f32* from, f32* to) {
  int first = 0;
  int end = 0;
  int patch_rows = 0;
  int weights = 0;
  with_filter(number, [&]<class F>(F) {
    first = F::kFirstPatch;
    end = F::kEndPatch;
    patch_rows = F::kPatchRows;
    weights = F::kWeights;
  });
#pragma unroll 1
  for (; first + warp_uniform(threadIdx.x / kWarp * kWarp) < end; first += kThreads) {
    const int patch = first + threadIdx.x;
    const int place = args.patches[smaller(patch, end - 1)];
    const int top = place >> 8;
    const int run = place & 0xff;
    f32 sums[Like::kTallest][kRun] = {};
    sum_patch<Like>(sums, patch_rows, from + top * kPitch + run * kRun, table_row(channel) + weights);
    with_filter(number, [&]<class F>(F) {
      if constexpr (F::kLike == Like::kLike) {
        if (patch >= end) return;
        add_to_totals<F>(args, sums, table_row(channel) + F::kParameters, top, run);
#pragma unroll
        for (int row = 0; row < F::kPatchRows; ++row)
          finish_run<F>(args, tile, channel, top + row, run, sums[row], to);
        if constexpr (!F::kEndsChain) restore_padding<F>(args, tile, top, run, to);
      }
    });
    sync_warp();
  }
}

template <class Work>
__forceinline__ void with_head(int number, Work work) {
  with_filter(number, [&]<class F>(F filter) {
    if constexpr (F::kBeginsChain) work(filter);
  });
}

/// Gives the head of the next chain.
__forceinline__ int run_chain(const Arguments& args, const Tile& tile, int head) {
  int end = 0;
  int parity = 0;
  with_head(head, [&]<class F>(F) {
    end = F::kNextChain;
    fetch<F>(args, tile, tile.first_channel, buffer(parity));
#pragma unroll 1
    for (int place = threadIdx.x * kRun; place < kTotalFloats; place += kThreads * kRun)
      start_totals<F::kFirstTotal, Filter<F::kNextChain - 1>::kEndTotal>(args, place);
  });
#pragma unroll 1
  for (int channel = tile.first_channel; channel < tile.end_channel; ++channel) {
    wait_for_copies<0>();
#pragma unroll 1
    for (int number = head; number < end; ++number, parity ^= 1) {
      sync_block();
      // The last filter writes to no buffer, so the next channel can arrive meanwhile.
      if (number + 1 == end && channel + 1 < tile.end_channel)
        with_head(head, [&]<class F>(F) { fetch<F>(args, tile, channel + 1, buffer(parity ^ 1)); });
      sync_warp();
      int like = 0;
      with_filter(number, [&]<class F>(F) { like = F::kLike; });
      with_filter(like, [&]<class F>(F) {
        if constexpr (kSame<F, Filter<F::kLike>>)
          run_filter<F>(args, tile, number, channel, buffer(parity), buffer(parity ^ 1));
      });
    }
  }
  sync_block();
  with_head(head, [&]<class F>(F) {
#pragma unroll 1
    for (int place = threadIdx.x * kRun; place < kTotalFloats; place += kThreads * kRun)
      park_totals<F::kFirstTotal, Filter<F::kNextChain - 1>::kEndTotal>(args, place);
  });
  return end;
}

template <int kTotal, int kCount>
__forceinline__ void gather_totals(const Arguments& args, f32 (&totals)[kCount], int place) {
  if constexpr (kTotal < kTotals) {
    totals[kTotal] = finished_total<kTotal>(args)[place + Total<kTotal>::kShift];
    gather_totals<kTotal + 1>(args, totals, place);
  }
}

__forceinline__ void store_planes(const Arguments& args, const Tile& tile) {
  constexpr u32 kPixels = kTileRows * kTileColumns;
  constexpr int kCount = larger(kTotals, 1);
  constexpr int kBatch = smaller(ceil_div(16, kCount), 4);  // Of pixels whose loads wait together.
#pragma unroll 1
  for (u32 first = threadIdx.x; first < kPixels; first += kBatch * kThreads) {
    f32 totals[kBatch][kCount];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const u32 pixel = smaller(first + i * kThreads, kPixels - 1);
      gather_totals<0>(args, totals[i], pixel / kTileColumns * kTotalPitch + pixel % kTileColumns);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const u32 pixel = first + i * kThreads;
      const int y = tile.top + pixel / kTileColumns;
      const int x = tile.left + pixel % kTileColumns;
      if (pixel < kPixels && y < args.out_height && x < args.out_width)
        Planes::store(totals[i], output_at(args, tile.image, 0, y, x), args.out_stride1);
    }
  }
  sync_block();
}

// The spare threads are never launched. They leave the assembler so few registers that it makes the weights
// uniform, and a multiplication that reads two registers, not three, waits for no bank.
extern "C" __global__ void __launch_bounds__(kThreads + kSpareThreads, kBlocksPerMultiprocessor)
    stencil(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
#pragma unroll 1
  for (Index item = blockIdx.x; item < args.tiles; item += gridDim.x) {
    const Index layer = item / args.tiles_x / args.tiles_y;
    // With no totals to join them, each channel has tiles of its own.
    const int channel = kPlanes == 0 ? layer % kChannels : 0;
    const Tile tile = {.image = int(kPlanes == 0 ? layer / kChannels : layer),
                       .top = int(item / args.tiles_x % args.tiles_y) * kTileRows,
                       .left = int(item % args.tiles_x) * kTileColumns,
                       .first_channel = channel,
                       .end_channel = kPlanes == 0 ? channel + 1 : kChannels};
#pragma unroll 1
    for (int head = 0; head < kFilters;) head = run_chain(args, tile, head);
    if constexpr (kPlanes > 0) store_planes(args, tile);
  }
}
