// Chains of depthwise filters on planar f32 channels. A block takes a tile of the output. For each chain and
// channel it fetches the tile with its halo, and passes that from filter to filter between two buffers in
// shared memory, a little smaller each time. A thread sums a patch of `kPatchRows` x `kRun` pixels.
//
// A buffer's corner is that of the first window, so every filter reads whole, aligned runs. A thread meets
// the same pixels in every channel, so it adds to their totals with no barrier or atomic operation.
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

/// Totals grow in shared memory if it has room for a chain's. The next chain needs that room.
template <int kTotal>
__forceinline__ f32* finished_total(const Arguments& args) {
  if constexpr (kTotal < kParkedTotals) {
    return args.parked + (i64(blockIdx.x) * kParkedTotals + kTotal) * kTotalFloats;
  } else {
    return buffer(2) + 2 * kColumns + Total<kTotal>::kSlot * kTotalFloats;
  }
}

template <int kTotal>
__forceinline__ f32* growing_total(const Arguments& args) {
  if constexpr (kTotalsOnChip) {
    return buffer(2) + 2 * kColumns + Total<kTotal>::kSlot * kTotalFloats;
  } else {
    return finished_total<kTotal>(args);
  }
}

/// Starts to copy what the chain that begins with `F` needs of one channel.
template <class F>
__forceinline__ void fetch(const Arguments& args, const Tile& tile, int channel, f32* to) {
  constexpr int kRows = F::kRows + F::kTapsY - 1;
  constexpr int kRuns = F::kRuns + ceil_div(F::kTapsX - 1, kRun);
  const f32* const plane =
      args.input + (i64(tile.image) * args.image_stride + i64(channel) * args.channel_stride);
  const int top = tile.top - F::kLeadY - F::kPadY;
  const int left = tile.left - F::kLeadX - F::kPadX;
  if constexpr (F::kFetchesRuns) {
#pragma unroll 4
    for (u32 item = threadIdx.x; item < kRows * kRuns; item += kThreads) {
      const int y = top + int(item / kRuns);
      const int x = left + int(item % kRuns) * kRun;
      const bool inside = u32(y) < args.in_height && u32(x) < args.in_width;
      copy_async(to + item / kRuns * F::kPitch + item % kRuns * kRun,
                 plane + (inside ? y * args.y_stride + x : 0),
                 inside ? smaller(args.in_width - x, kRun) * 4 : 0);
    }
  } else {
#pragma unroll 8
    for (u32 item = threadIdx.x; item < kRows * kRuns * kRun; item += kThreads) {
      const int row = item / (kRuns * kRun);
      const int column = item % (kRuns * kRun);
      const bool inside = u32(top + row) < args.in_height && u32(left + column) < args.in_width;
      to[row * F::kPitch + column] =
          inside ? plane[(top + row) * args.y_stride + (left + column) * args.x_stride] : 0;
    }
  }
  for (int column = threadIdx.x * kRun; column < kColumns; column += kThreads * kRun)
    copy_async(table_row(channel) + column, args.table + i64(channel) * kColumns + column);
  commit_copies();
}

/// Takes `kLinesAtOnce` lines of taps in each trip, which keeps the code within the instruction cache and the
/// weights within the registers.
template <class F>
__forceinline__ void sum_patch(f32 (&sums)[F::kPatchRows][kRun], const f32* corner, const f32* weights) {
  constexpr int kLine = ceil_div(F::kTapsX, kRun) * kRun;
  constexpr int kSpan = ceil_div(F::kTapsX + kRun - 1, kRun) * kRun;
#pragma unroll 1
  for (int first = 0; first < F::kTapsY; first += F::kLinesAtOnce) {
    Run<f32, kLine> lines[F::kLinesAtOnce];
#pragma unroll
    for (int line = 0; line < F::kLinesAtOnce; ++line)
      lines[line] = load_run<kLine, 16>(weights + (first + line) * kLine);
#pragma unroll
    for (int row = 0; row < F::kPatchRows + F::kLinesAtOnce - 1; ++row) {
      const auto pixels = load_run<kSpan, 16>(corner + (first + row) * F::kPitch);
#pragma unroll
      for (int tap = 0; tap < F::kTapsX; ++tap) {
#pragma unroll
        for (int line = 0; line < F::kLinesAtOnce; ++line) {
          if (row < line || row - line >= F::kPatchRows) continue;
#pragma unroll
          for (int lane = 0; lane < kRun; ++lane)
            sums[row - line][lane] = fmaf(pixels[tap + lane], lines[line][tap], sums[row - line][lane]);
        }
      }
    }
  }
}

/// `place` is the run's in a plane of totals.
template <int kTotal, int kEnd>
__forceinline__ void add_to_totals(const Arguments& args, const f32 (&sums)[kRun], const f32* parameters,
                                   int place, int channel) {
  if constexpr (kTotal < kEnd) {
    using T = Total<kTotal>;
    const auto earlier = load_run<kRun, 16>(growing_total<kTotal>(args) + place);
    f32 totals[kRun];
#pragma unroll
    for (int lane = 0; lane < kRun; ++lane) {
      const f32 element = T::element(Terms{sums[lane], parameters});
      totals[lane] = channel == 0 ? element : T::join(earlier[lane], element);
    }
    if (channel + 1 == kChannels) {
      store_run<16>(finished_total<kTotal>(args) + place, totals);
    } else {
      store_run<16>(growing_total<kTotal>(args) + place, totals);
    }
    add_to_totals<kTotal + 1, kEnd>(args, sums, parameters, place, channel);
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

/// Hands one run of sums on: to the totals, and to the next filter or the output.
template <int kFilter>
__forceinline__ void finish_run(const Arguments& args, const Tile& tile, int channel, int row, int run,
                                const f32 (&sums)[kRun], f32* to) {
  using F = Filter<kFilter>;
  const f32* const parameters = table_row(channel) + F::kParameters;
  const u32 total_row = row - F::kLeadY;
  const u32 total_run = run - F::kLeadX / kRun;
  if (total_row < kTileRows && total_run < ceil_div(kTileColumns + F::kLeadX % kRun, kRun)) {
    add_to_totals<F::kFirstTotal, F::kEndTotal>(args, sums, parameters,
                                                total_row * kTotalPitch + total_run * kRun, channel);
  }

  f32 values[kRun];
#pragma unroll
  for (int lane = 0; lane < kRun; ++lane) values[lane] = F::step(Terms{sums[lane], parameters});
  if constexpr (!F::kEndsChain) {
    // Beyond this filter's own result lies the next one's padding.
    const bool row_exists = u32(tile.top - F::kLeadY + row) < args.in_height + F::kGrowthY;
#pragma unroll
    for (int lane = 0; lane < kRun; ++lane) {
      const bool exists = u32(tile.left - F::kLeadX + run * kRun + lane) < args.in_width + F::kGrowthX;
      values[lane] = row_exists && exists ? values[lane] : 0;
    }
    store_run<16>(to + row * Filter<kFilter + 1>::kPitch + run * kRun, values);
  } else if constexpr (kPlanes == 0) {
    store_output(args, tile, channel, row, run, values);
  }
}

/// Runs one channel, which is in buffer `parity`, through the rest of the chain that began at `kHead`.
template <int kHead, int kFilter>
__forceinline__ void run_filters(const Arguments& args, const Tile& tile, int channel, int& parity) {
  using F = Filter<kFilter>;
  const f32* const from = buffer(parity);
  parity ^= 1;
  // The last filter writes to no buffer, so the next channel can arrive meanwhile.
  if (F::kEndsChain && channel + 1 < tile.end_channel)
    fetch<Filter<kHead>>(args, tile, channel + 1, buffer(parity));

#pragma unroll 1
  for (u32 patch = threadIdx.x; patch < ceil_div(F::kRows, F::kPatchRows) * F::kRuns; patch += kThreads) {
    const int top = patch / F::kRuns * F::kPatchRows;
    const int run = patch % F::kRuns;
    f32 sums[F::kPatchRows][kRun] = {};
    sum_patch<F>(sums, from + top * F::kPitch + run * kRun, table_row(channel) + F::kWeights);
#pragma unroll
    for (int row = 0; row < F::kPatchRows; ++row)
      finish_run<kFilter>(args, tile, channel, top + row, run, sums[row], buffer(parity));
  }
  if constexpr (!F::kEndsChain) {
    sync_block();
    run_filters<kHead, kFilter + 1>(args, tile, channel, parity);
  }
}

template <int kHead>
__forceinline__ void run_chains(const Arguments& args, const Tile& tile) {
  if constexpr (kHead < kFilters) {
    int parity = 0;
    fetch<Filter<kHead>>(args, tile, tile.first_channel, buffer(parity));
#pragma unroll 1
    for (int channel = tile.first_channel; channel < tile.end_channel; ++channel) {
      wait_for_copies<0>();
      sync_block();
      run_filters<kHead, kHead>(args, tile, channel, parity);
    }
    sync_block();
    run_chains<Filter<kHead>::kNextChain>(args, tile);
  }
}

template <int kTotal, int kCount>
__forceinline__ void gather_totals(const Arguments& args, f32 (&totals)[kCount], int place) {
  if constexpr (kTotal < kTotals) {
    totals[kTotal] = finished_total<kTotal>(args)[place + Total<kTotal>::kShift];
    gather_totals<kTotal + 1>(args, totals, place);
  }
}

__forceinline__ void store_planes(const Arguments& args, const Tile& tile) {
#pragma unroll 2
  for (u32 pixel = threadIdx.x; pixel < kTileRows * kTileColumns; pixel += kThreads) {
    const int row = pixel / kTileColumns;
    const int column = pixel % kTileColumns;
    f32 totals[larger(kTotals, 1)];
    gather_totals<0>(args, totals, row * kTotalPitch + column);
    const int y = tile.top + row;
    const int x = tile.left + column;
    if (y < args.out_height && x < args.out_width)
      Planes::store(totals, output_at(args, tile.image, 0, y, x), args.out_stride1);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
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
    run_chains<0>(args, tile);
    if constexpr (kPlanes > 0) store_planes(args, tile);
  }
}
