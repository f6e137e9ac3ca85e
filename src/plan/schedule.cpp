// The best order is NP-hard to find, so two near-linear heuristics compete with the model's own.
#include "plan/schedule.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "ops/map.h"
#include "plan/stages.h"

namespace camshaft::plan {
namespace {

using StepOrder = std::vector<int>;

void make_distinct(std::vector<int>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
}

/// What a step must wait for, and which memory it holds.
struct Chore {
  int stage = 0;
  int written = 0;
  std::vector<int> buffers;  // Read or written.
  std::vector<int> earlier;
  std::vector<int> later;
};

class OrderFinder {
 public:
  explicit OrderFinder(const Program& program) : users_(program.buffers.size()) {
    const Sizes sizes = program.budget_sizes();
    for (const Buffer& buffer : program.buffers) {
      const bool counts = buffer.role == Buffer::Role::activation;
      bytes_.push_back(counts ? static_cast<double>(std::max<int64_t>(buffer.bytes.evaluate(sizes), 0)) : 0);
    }
    // No element is written twice, so it is enough to follow the last step that wrote part of a buffer.
    std::vector<int> last_writer(program.buffers.size(), -1);
    for (int number = 0; const Step& step : program.steps) {
      Chore& chore = chores_.emplace_back(Chore{stage_of_step(program, number), step.output.buffer});
      chore.buffers = {chore.written};
      for (const Place& input : step.inputs) {
        if (input.buffer >= 0) chore.buffers.push_back(input.buffer);
      }
      make_distinct(chore.buffers);
      for (const int buffer : chore.buffers) {
        users_[buffer].push_back(number);
        if (last_writer[buffer] >= 0) chore.earlier.push_back(last_writer[buffer]);
      }
      for (const int earlier : chore.earlier) chores_[earlier].later.push_back(number);
      last_writer[chore.written] = number++;
    }
  }

  /// The model's own order usually keeps tensors in the cache, so another must be clearly better.
  [[nodiscard]] StepOrder best() const {
    constexpr double worthwhile = 0.95;
    StepOrder best(chores_.size());
    std::iota(best.begin(), best.end(), 0);
    double to_beat = worthwhile * peak_of(best);
    for (const StepOrder& order : {hungriest_branch_first(), thriftiest_step_first()}) {
      if (const double peak = peak_of(order); peak < to_beat)
        std::tie(best, to_beat) = std::pair(order, peak);
    }
    return best;
  }

 private:
  [[nodiscard]] double peak_of(const StepOrder& order) const {
    std::vector<size_t> uses(bytes_.size());
    double alive = 0;
    double peak = 0;
    for (const int step : order) {
      for (const int buffer : chores_[step].buffers) alive += uses[buffer]++ == 0 ? bytes_[buffer] : 0;
      peak = std::max(peak, alive);
      for (const int buffer : chores_[step].buffers)
        alive -= uses[buffer] == users_[buffer].size() ? bytes_[buffer] : 0;
    }
    return peak;
  }

  [[nodiscard]] double result_bytes(int step) const { return bytes_[chores_[step].written]; }

  /// Depth first, as Sethi and Ullman order a tree: the branch that gives back most when it ends goes first.
  [[nodiscard]] StepOrder hungriest_branch_first() const {
    std::vector<double> need(chores_.size());
    std::vector<std::vector<int>> branches;
    for (int step = 0; const Chore& chore : chores_) {
      std::vector<int>& own = branches.emplace_back(chore.earlier);
      std::ranges::sort(own, {},
                        [&](int branch) { return std::pair(result_bytes(branch) - need[branch], branch); });
      double held = 0;
      for (const int branch : own) {
        need[step] = std::max(need[step], held + need[branch]);
        held += result_bytes(branch);
      }
      need[step] = std::max(need[step], held + result_bytes(step));
      ++step;
    }

    StepOrder order;
    std::vector<size_t> entered(chores_.size());  // How many of its branches; one more once it is done.
    for (int root = 0; root < std::ssize(chores_); ++root) {
      if (!chores_[root].later.empty()) continue;
      for (std::vector<int> path = {root}; !path.empty();) {
        const int step = path.back();
        const size_t next = entered[step]++;
        if (next < branches[step].size()) {
          if (entered[branches[step][next]] == 0) path.push_back(branches[step][next]);
        } else {
          order.push_back(step);
          path.pop_back();
        }
      }
    }
    std::ranges::stable_sort(order, {}, [&](int step) { return chores_[step].stage; });
    return order;
  }

  /// Of the steps that could run, always the one that adds least to what is alive.
  [[nodiscard]] StepOrder thriftiest_step_first() const {
    using Rank = std::tuple<int, double, int>;
    std::vector<size_t> uses(bytes_.size());
    std::vector<size_t> waits;
    std::vector<std::optional<Rank>> ranks(chores_.size());  // Of those that are ready.
    std::set<Rank> ready;
    const auto rank = [&](int step) {
      double growth = 0;
      for (const int buffer : chores_[step].buffers) {
        growth += uses[buffer] == 0 ? bytes_[buffer] : 0;
        growth -= uses[buffer] + 1 == users_[buffer].size() ? bytes_[buffer] : 0;
      }
      if (ranks[step]) ready.erase(*ranks[step]);
      ready.insert(ranks[step].emplace(chores_[step].stage, growth, step));
    };
    for (int step = 0; step < std::ssize(chores_); ++step) {
      if (waits.emplace_back(chores_[step].earlier.size()) == 0) rank(step);
    }

    StepOrder order;
    while (!ready.empty()) {
      const int step = order.emplace_back(std::get<2>(ready.extract(ready.begin()).value()));
      ranks[step].reset();
      for (const int buffer : chores_[step].buffers) {
        if (++uses[buffer] + 1 != users_[buffer].size()) continue;
        for (const int user : users_[buffer]) {
          if (ranks[user]) rank(user);  // It would now free the buffer.
        }
      }
      for (const int later : chores_[step].later) {
        if (--waits[later] == 0) rank(later);
      }
    }
    return order;
  }

  std::vector<double> bytes_;            // By buffer; none for those outside the arena.
  std::vector<std::vector<int>> users_;  // By buffer.
  std::vector<Chore> chores_;            // By step.
};

/// Whether, if `buffer` were also the step's output, each element would be read only to be replaced.
bool replaces_in_place(const Step& step, const ops::Map& map, int buffer) {
  const Operand& output = step.problem.output;
  const Indices own_position = counters(output.shape());
  return std::ranges::all_of(post_order(map.body), [&](const Expr& load) {
    if (load.kind() != Expr::Kind::load || step.inputs[load.slot()].buffer != buffer) return true;
    const Operand& input = step.problem.inputs[load.slot()];
    return input.type == output.type && input.strides == output.strides &&
           step.inputs[load.slot()].offset == step.output.offset && load.plain_indices() == own_position;
  });
}

/// Only in the last stage: profiling repeats each step, which must not change what is yet to be measured.
void overwrite_spent_inputs(Program& program) {
  std::vector<Buffer>& buffers = program.buffers;
  const int last_stage = stage_of_step(program, static_cast<int>(program.steps.size()) - 1);
  const auto is_own = [&](int buffer) {
    return buffer >= 0 && buffers[buffer].role == Buffer::Role::activation &&
           buffers[buffer].stage == last_stage;
  };
  std::vector<int> hosts(buffers.size());
  std::iota(hosts.begin(), hosts.end(), 0);
  const auto redirect = [&](Place& place) { place.buffer = place.buffer < 0 ? -1 : hosts[place.buffer]; };

  for (int number = 0; number < std::ssize(program.steps); ++number) {
    Step& step = program.steps[number];
    std::ranges::for_each(step.inputs, redirect);
    redirect(step.output);
    const auto* const map = step.problem.op.as<ops::Map>();
    Buffer& guest = buffers[step.output.buffer];
    if (map == nullptr || !is_own(step.output.buffer) || guest.first_step != number) continue;
    const auto spent = std::ranges::find_if(step.inputs, [&](const Place& input) {
      return is_own(input.buffer) && input.buffer != step.output.buffer &&
             buffers[input.buffer].last_step == number && buffers[input.buffer].bytes == guest.bytes &&
             replaces_in_place(step, *map, input.buffer);
    });
    if (spent == step.inputs.end()) continue;
    buffers[spent->buffer].last_step = guest.last_step;
    guest.bytes = 0;
    hosts[step.output.buffer] = spent->buffer;
    redirect(step.output);
  }
}

}  // namespace

void economize(Program& program) {
  std::vector<Step> steps;
  steps.reserve(program.steps.size());
  for (const int step : OrderFinder(program).best()) steps.push_back(std::move(program.steps[step]));
  program.steps = std::move(steps);
  mark_lives(program);
  overwrite_spent_inputs(program);
}

void mark_lives(Program& program) {
  std::vector<bool> touched(program.buffers.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const auto touch = [&](const Place& place) {
      if (place.buffer < 0) return;
      Buffer& buffer = program.buffers[place.buffer];
      if (!touched[place.buffer]) buffer.first_step = index;
      touched[place.buffer] = true;
      buffer.last_step = index;
    };
    std::ranges::for_each(program.steps[index].inputs, touch);
    touch(program.steps[index].output);
  }
  for (Buffer& buffer : program.buffers) {
    if (buffer.role == Buffer::Role::activation)
      buffer.stage =
          std::max(stage_of_step(program, buffer.first_step), program.signature.stage_of(buffer.bytes));
  }
}

}  // namespace camshaft::plan
