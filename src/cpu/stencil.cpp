// Chains of depthwise filters, a tile at a time: each channel passes between two planes in the cache.
#include "ops/stencil.h"

#include "base/numeric.h"
#include "cpu/general.h"
#include "cpu/routines.h"
#include "cpu/simd_stencil.h"
#include "cpu/tactics.h"
#include "cpu/task_pool.h"
#include "cpu/views.h"
#include "ops/map.h"

namespace camshaft::cpu {
namespace {

using ops::Stencil;
using simd::PlaneFilter;

/// Large enough that little of a halo is computed twice, and small enough for a core's own cache.
constexpr TileSize largest_stencil_tile = {128, 256};
constexpr Steps plane_steps = {PlaneFilter::pitch, 1};
static_assert(largest_stencil_tile.columns + Stencil::most_reach + most_lanes <= PlaneFilter::pitch);

/// Tiles of one size, and enough of them for every thread where the image allows.
TileSize stencil_tile(TileSize image, int64_t layers, int threads) {
  constexpr int64_t least_rows = 20;
  constexpr int64_t tiles_for_thread = 2;
  const int64_t across = ceil_div(image.columns, largest_stencil_tile.columns);
  const int64_t wanted = threads == 1 ? 1 : ceil_div(tiles_for_thread * threads, layers * across);
  const int64_t down =
      std::max(ceil_div(image.rows, largest_stencil_tile.rows), std::min(wanted, image.rows / least_rows));
  return {ceil_div(image.rows, down), round_up(ceil_div(image.columns, across), most_lanes)};
}

TileSize with_halos(TileSize tile, const Stencil::Halos& halos) {
  return {tile.rows + halos[0].reach, tile.columns + halos[1].reach};
}

/// The part of a plane of `size`, whose corner is at `first` along an axis, that lies within `extent`.
Range part_within(int64_t first, int64_t size, int64_t extent) {
  const int64_t begin = std::clamp<int64_t>(-first, 0, size);
  return {begin, std::clamp(extent - first, begin, size)};
}

void clear_around(float* plane, TileSize size, Range rows, Range columns) {
  if (rows.size() == size.rows && columns.size() == size.columns) return;
  for (int64_t row = 0; row < size.rows; ++row) {
    float* const line = plane + row * PlaneFilter::pitch;
    const bool exists = row >= rows.begin && row < rows.end;
    std::fill(line, line + (exists ? columns.begin : columns.end), 0);
    std::fill(line + columns.end, line + size.columns, 0);
  }
}

class StencilLaunch {
 public:
  StencilLaunch(const plan::Problem& problem, const Sizes& sizes, int threads)
      : stencil_(*problem.op.as<Stencil>()), views_(problem, sizes) {
    const auto [images, channels, height, width] = views_.output_shape();
    const int64_t layers = stencil_.planes.empty() ? images * channels : images;
    tile_ = stencil_tile({height, width}, layers, threads);
    grid_ = {ceil_div(height, tile_.rows), ceil_div(width, tile_.columns)};
    tiles_ = layers * grid_.count();
    threads_ = tiles_ == 1 ? 1 : threads;

    for (const std::vector<Stencil::Stage>& stages : stencil_.stages()) {
      std::vector<Link>& chain = chains_.emplace_back();
      for (const Stencil::Stage& stage : stages) chain.push_back(link_of(stage));
    }
    const plan::Operand totals = plan::Operand::dense({DType::f32, {stencil_.totals(), tile_.count()}});
    const plan::Operand plane = plan::Operand::dense({DType::f32, {tile_.count()}});
    for (const Expr& formula : stencil_.planes) {
      const Expr body = ops::with_results(formula, [&](int total) {
        return Expr::load(0, DType::f32, Indices{total, Dim::index(0, tile_.count())});
      });
      planes_.push_back(launch_map(body, {totals}, plane));
    }

    const int64_t rows = tile_.rows + stencil_.window[0].size + PlaneFilter::patch_rows;
    for (ScratchPlan::Part<float>& part : buffers_) part = own_.reserve<float>(rows * PlaneFilter::pitch);
    buffer_floats_ = rows * PlaneFilter::pitch;
    totals_ = own_.reserve<float>(stencil_.totals() * tile_.count());
    map_scratch_ = own_.reserve<std::byte>(map_scratch_bytes_);
    shares_ = shared_.reserve<TaskTaker::Share>(threads_);
  }

  [[nodiscard]] size_t scratch_bytes() const { return shared_.bytes() + threads_ * own_.bytes(); }

  void operator()(const Call& call) const {
    const std::span shares(shares_.in(call.scratch), threads_);
    pool_tasks(shares, tiles_, [&](TaskTaker taker, int thread) {
      std::byte* const scratch = call.scratch + shared_.bytes() + thread * own_.bytes();
      // Patches overhang into whatever lies here, and denormal numbers would slow them.
      for (const ScratchPlan::Part<float>& part : buffers_) std::fill_n(part.in(scratch), buffer_floats_, 0);
      while (const std::optional<int64_t> tile = taker.take()) run_tile(call, scratch, *tile);
    });
  }

 private:
  /// A filter and its expressions. Those load its sums, its parameters, and their own output.
  struct Link {
    Stencil::Stage stage;
    std::optional<Launch> step;
    std::vector<Launch> totals;
  };

  struct Place {
    int64_t image, top, left;
  };

  Launch launch_map(const Expr& body, std::vector<plan::Operand> inputs, const plan::Operand& output) {
    Launch launch = launch_nest({ops::Map{output.type, body}, std::move(inputs), output}, {}, 1);
    map_scratch_bytes_ = std::max(map_scratch_bytes_, launch.scratch_bytes);
    return launch;
  }

  Link link_of(const Stencil::Stage& stage) {
    const auto in_buffer = [](TileSize size) {
      return plan::Operand{{DType::f32, {size.rows, size.columns}},
                           {size.rows == 1 ? 0 : PlaneFilter::pitch, 1},
                           sizeof(float)};
    };
    const auto loading = [](const Expr& expr, const plan::Operand& sums) {
      return ops::with_results(expr, [&](int term) {
        return term == 0 ? Expr::load(0, DType::f32, counters(sums.shape()))
                         : Expr::load(1, DType::f32, Indices{term - 1});
      });
    };
    const Stencil::Filter& filter = *stage.filter;
    const plan::Operand parameters = plan::Operand::dense({DType::f32, {filter.parameters}});
    Link link = {stage};
    if (filter.step != Stencil::sum()) {
      const TileSize size = with_halos(tile_, stage.output);
      const plan::Operand sums = in_buffer({size.rows, round_up(size.columns, most_lanes)});
      link.step = launch_map(loading(filter.step, sums), {sums, parameters}, sums);
    }
    const plan::Operand sums = in_buffer(tile_);
    const plan::Operand total = plan::Operand::dense(sums.type);
    for (const auto& [reduction, element] : filter.totals) {
      const Expr earlier = Expr::load(2, DType::f32, counters(total.shape()));
      link.totals.push_back(launch_map(call(combiner_of(reduction), earlier, loading(element, sums)),
                                       {sums, parameters, total}, total));
    }
    return link;
  }

  void run_map(const Launch& map, std::byte* scratch, const float* first, const float* second,
               float* to) const {
    const auto bytes = [](const float* floats) { return reinterpret_cast<const std::byte*>(floats); };
    const std::array inputs = {bytes(first), bytes(second), bytes(to)};
    map.run({inputs, reinterpret_cast<std::byte*>(to), map_scratch_.in(scratch)});
  }

  [[nodiscard]] float* total_at(std::byte* scratch, int64_t number) const {
    return totals_.in(scratch) + number * tile_.count();
  }

  void run_tile(const Call& call, std::byte* scratch, int64_t tile) const {
    const int64_t channels = views_.input_shape(0)[1];
    const int64_t layer = tile / grid_.count();
    Place place = {layer, tile / grid_.columns % grid_.rows * tile_.rows,
                   tile % grid_.columns * tile_.columns};
    if (planes_.empty()) {
      place.image = layer / channels;
      const float* const result = run_chain(chains_.front(), call, scratch, place, layer % channels);
      store(call, place, layer % channels, result, plane_steps);
      return;
    }
    for (const std::vector<Link>& chain : chains_) {
      for (const Link& link : chain) {
        for (int number = link.stage.first_total; const Statistic& total : link.stage.filter->totals) {
          std::fill_n(total_at(scratch, number++), tile_.count(),
                      value_as<float>(identity_of(total.reduction, DType::f32)));
        }
      }
      for (int64_t channel = 0; channel < channels; ++channel)
        run_chain(chain, call, scratch, place, channel);
    }
    for (int64_t plane = 0; plane < std::ssize(planes_); ++plane) {
      run_map(planes_[plane], scratch, totals_.in(scratch), nullptr, buffers_[0].in(scratch));
      store(call, place, plane, buffers_[0].in(scratch), {tile_.columns, 1});
    }
  }

  /// Zeroes what lies beyond the tensor in a plane that holds a tile with these halos, and gives the rest.
  std::pair<Range, Range> pad(float* plane, const Place& place, const Stencil::Halos& halos) const {
    const TileSize size = with_halos(tile_, halos);
    const std::array<int64_t, 4>& shape = views_.input_shape(0);
    const Range rows = part_within(place.top - halos[0].lead, size.rows, shape[2] + halos[0].growth);
    const Range columns = part_within(place.left - halos[1].lead, size.columns, shape[3] + halos[1].growth);
    clear_around(plane, size, rows, columns);
    return {rows, columns};
  }

  void fetch(const Call& call, const Place& place, int64_t channel, const Stencil::Halos& halos,
             float* to) const {
    const auto [rows, columns] = pad(to, place, halos);
    if (rows.size() == 0 || columns.size() == 0) return;
    const View<const float> input = views_.input<float>(call, 0);
    move_(to + rows.begin * PlaneFilter::pitch + columns.begin, plane_steps,
          &input(place.image, channel, place.top - halos[0].lead + rows.begin,
                 place.left - halos[1].lead + columns.begin),
          {input.strides[2], input.strides[3]}, {rows.size(), columns.size()});
  }

  /// Gives the plane that holds the last filter's result.
  const float* run_chain(const std::vector<Link>& chain, const Call& call, std::byte* scratch,
                         const Place& place, int64_t channel) const {
    float* from = buffers_[0].in(scratch);
    float* to = buffers_[1].in(scratch);
    fetch(call, place, channel, chain.front().stage.input, from);
    for (const auto& [stage, step, totals] : chain) {
      const Stencil::Filter& filter = *stage.filter;
      const float* const weights = &views_.input<float>(call, 1)(channel, stage.column);
      const float* const parameters = weights + filter.weight_columns();
      const TileSize size = with_halos(tile_, stage.output);
      simd::filter_plane({from, to, size.rows, size.columns, weights, filter.window[0].size,
                          filter.window[1].size, filter.line_columns()});
      const float* const corner = to + stage.output[0].lead * PlaneFilter::pitch + stage.output[1].lead;
      for (int number = stage.first_total; const Launch& total : totals)
        run_map(total, scratch, corner, parameters, total_at(scratch, number++));
      if (step) run_map(*step, scratch, to, parameters, to);
      pad(to, place, stage.output);
      std::swap(from, to);
    }
    return from;
  }

  void store(const Call& call, const Place& place, int64_t channel, const float* from, Steps steps) const {
    const View<float> output = views_.output<float>(call);
    move_(&output(place.image, channel, place.top, place.left), {output.strides[2], output.strides[3]}, from,
          steps,
          {std::min(tile_.rows, output.shape[2] - place.top),
           std::min(tile_.columns, output.shape[3] - place.left)});
  }

  const Stencil& stencil_;
  Views views_;
  Move move_ = move_routine(DType::f32, DType::f32);
  TileSize tile_;
  TileSize grid_;
  int64_t tiles_ = 0;
  int threads_ = 1;
  std::vector<std::vector<Link>> chains_;
  std::vector<Launch> planes_;

  ScratchPlan shared_;
  ScratchPlan::Part<TaskTaker::Share> shares_;

  ScratchPlan own_;  // For each thread.
  std::array<ScratchPlan::Part<float>, 2> buffers_;
  int64_t buffer_floats_ = 0;
  ScratchPlan::Part<float> totals_;
  ScratchPlan::Part<std::byte> map_scratch_;
  size_t map_scratch_bytes_ = 0;
};

}  // namespace

Offers offer_stencil(const plan::Problem& problem, const Target& target) {
  if (!problem.op.is<Stencil>()) return {};
  return sole_offer(problem, target, [](const plan::Problem& own, const Sizes& sizes, int threads) {
    return to_launch(StencilLaunch(own, sizes, threads));
  });
}

}  // namespace camshaft::cpu
