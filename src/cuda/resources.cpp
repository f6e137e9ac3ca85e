#include "cuda/resources.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/out_of_memory.h"

namespace camshaft::cuda {
namespace {

/// Allocating or freeing would otherwise spoil a stream capture that the caller has under way.
template <class... Parameters>
api::Result despite_captures(const DriverFunction<Parameters...>& function, Parameters... parameters) {
  int mode = api::capture_relaxed;
  driver().exchange_capture_mode.unchecked(&mode);
  const api::Result result = function.unchecked(parameters...);
  driver().exchange_capture_mode.unchecked(&mode);
  return result;
}

/// Starting a context takes a large part of a second, so it must not end between one engine and the next.
void keep_primary_until_exit(int ordinal) {
  static std::mutex mutex;
  static std::set<int> kept;
  const std::scoped_lock lock(mutex);
  api::Context primary = nullptr;
  if (kept.insert(ordinal).second) driver().retain_primary(&primary, ordinal);
}

}  // namespace

std::optional<int> Context::current_device() {
  api::Context current = nullptr;
  driver().current_context(&current);
  if (current == nullptr) return std::nullopt;
  int ordinal = 0;
  driver().context_device(&ordinal);
  return ordinal;
}

Context Context::for_device(int ordinal) {
  api::Context current = nullptr;
  if (current_device() == ordinal) driver().current_context(&current);
  // Asking for the primary context would start it, at a cost, beside a caller who works in another.
  unsigned flags = 0;
  int primary_is_active = 0;
  driver().primary_state(ordinal, &flags, &primary_is_active);

  Context context;
  if (current == nullptr || primary_is_active != 0) {
    api::Context primary = nullptr;
    driver().retain_primary(&primary, ordinal);
    context.handle_.reset(primary, [ordinal](api::Context) { driver().release_primary.unchecked(ordinal); });
    context.is_primary_ = current == nullptr || current == primary;
    if (context.is_primary_) keep_primary_until_exit(ordinal);
  }
  if (!context.is_primary_) context.handle_.reset(current, [](api::Context) {});
  return context;
}

void Context::leave(api::Context context) { driver().pop_context.unchecked(&context); }

OwnedStream make_stream() {
  api::Stream stream = nullptr;
  driver().create_stream(&stream, api::stream_non_blocking);
  return OwnedStream(stream);
}

OwnedEvent make_event(unsigned flags) {
  api::Event event = nullptr;
  driver().create_event(&event, flags);
  return OwnedEvent(event);
}

api::Pointer DeviceMemory::reserve(size_t bytes, std::string_view purpose) {
  bytes = std::max<size_t>(bytes, 1);  // Even an empty tensor needs an address.
  if (bytes <= bytes_) return address_;
  release();
  Charge charge(bytes, purpose);
  api::Pointer address = 0;
  const api::Result result = despite_captures(driver().allocate, &address, bytes);
  if (result == api::out_of_memory) {
    size_t free = 0;
    size_t total = 0;
    driver().memory_info(&free, &total);
    throw OutOfMemory(device_error("out of GPU memory: {} would take {}, and {} of {} is free", purpose,
                                   format_bytes(static_cast<double>(bytes)),
                                   format_bytes(static_cast<double>(free)),
                                   format_bytes(static_cast<double>(total)))
                          .hint("use a smaller batch or input, or --precision fp16; nvidia-smi shows what "
                                "else holds memory"));
  }
  check(result, driver().allocate.symbol);
  bytes_ = bytes;
  charge_ = std::move(charge);
  return address_ = address;
}

DeviceMemory::~DeviceMemory() {
  release();
  for (const auto& [address, charge] : pinned_) despite_captures(driver().free, address);
}

void DeviceMemory::pin() {
  if (address_ != 0 && !is_pinned()) pinned_.emplace_back(address_, charge_);
}

void DeviceMemory::release() {
  if (address_ != 0 && !is_pinned()) despite_captures(driver().free, address_);
  address_ = 0;
  bytes_ = 0;
  charge_ = {};
}

std::byte* PinnedMemory::reserve(size_t bytes) {
  if (memory_ && bytes <= bytes_) return get();
  void* memory = nullptr;
  check(despite_captures(driver().allocate_pinned, &memory, std::max<size_t>(bytes, 1)),
        driver().allocate_pinned.symbol);
  memory_.reset(static_cast<std::byte*>(memory));
  bytes_ = bytes;
  return get();
}

size_t free_device_bytes() {
  size_t free = 0;
  size_t total = 0;
  driver().memory_info(&free, &total);
  return free;
}

Function::Function(const Blob& binary, const Launch& launch) {
  api::Module module = nullptr;
  driver().load_module(&module, binary.bytes.data());
  module_.reset(module);
  driver().find_function(&function_, module, launch.entry.c_str());
  driver().set_function_attribute(function_, api::function_most_dynamic_shared, launch.shared_bytes);
  int most_threads = 0;
  driver().function_attribute(&most_threads, api::function_most_threads, function_);
  if (launch.threads > most_threads)
    throw device_error("{} has registers for {} threads, not {}", launch.entry, most_threads, launch.threads);
}

Replay::Replay(std::span<const Call> calls, api::Stream stream, bool overlap,
               std::span<const std::vector<int>> waits) {
  api::Graph graph = nullptr;
  driver().begin_capture(stream, api::capture_relaxed);
  try {
    if (waits.empty()) {
      for (const Call& call : calls) record(call, stream, overlap);
    } else {
      record_branches(calls, stream, overlap, waits);
    }
  } catch (...) {
    driver().end_capture.unchecked(stream, &graph);
    graph_.reset(graph);
    throw;
  }
  driver().end_capture(stream, &graph);
  graph_.reset(graph);
  api::GraphExec executable = nullptr;
  driver().instantiate(&executable, graph, 0);
  executable_.reset(executable);
}

void Replay::record(const Call& call, api::Stream stream, bool overlap) {
  std::vector<api::GraphNode>& nodes = nodes_.emplace_back();
  for (int pass = 0; pass < call.passes; ++pass) {
    call.enqueue_pass(pass, stream, overlap);
    int status = 0;
    const api::GraphNode* last = nullptr;
    size_t count = 0;
    driver().capture_info(stream, &status, nullptr, nullptr, &last, &count);
    nodes.push_back(*last);
  }
}

void Replay::record_branches(std::span<const Call> calls, api::Stream stream, bool overlap,
                             std::span<const std::vector<int>> waits) {
  // By call: itself, or if it has nothing to do, the calls with work that it waits for.
  std::vector<std::set<size_t>> ends(calls.size());
  const auto follow = [&](const std::set<size_t>& earlier) {
    std::vector<api::GraphNode> nodes;
    for (const size_t number : earlier) nodes.push_back(nodes_[number].back());
    driver().set_capture_dependencies(stream, nodes.data(), nodes.size(), api::replace_dependencies);
  };
  std::set<size_t> launched;
  for (size_t number = 0; number < calls.size(); ++number) {
    for (const int earlier : waits[number]) ends[number].insert(ends[earlier].begin(), ends[earlier].end());
    follow(ends[number]);
    record(calls[number], stream, overlap);
    if (calls[number].passes == 0) continue;
    ends[number] = {number};
    launched.insert(number);
  }
  follow(launched);  // A capture must end with its branches joined.
}

void Replay::update(size_t number, const Call& call) {
  for (int pass = 0; pass < call.passes; ++pass)
    call.replace_pass(pass, executable_.get(), nodes_[number][pass]);
}

void Replay::enqueue(api::Stream stream) const { driver().launch_graph(executable_.get(), stream); }

double Stopwatch::time(const Replay& replay, int repeats) const {
  replay.enqueue(stream_);
  driver().record_event(start_.get(), stream_);
  for (int i = 0; i < repeats; ++i) replay.enqueue(stream_);
  return stop() / repeats;
}

double Stopwatch::time_once(const Call& call) const {
  driver().record_event(start_.get(), stream_);
  call.enqueue(stream_, false);
  return stop();
}

double Stopwatch::stop() const {
  driver().record_event(end_.get(), stream_);
  driver().wait_for_event(end_.get());
  float ms = 0;
  driver().elapsed_ms(&ms, start_.get(), end_.get());
  return ms;
}

double Stopwatch::time(const Call& call, bool overlap, double time_to_beat) const {
  // A chain long enough to drown the cost of starting a graph, which a lone launch overstates.
  constexpr double chain_ms = 0.4;
  constexpr double launch_ms = 0.01;
  constexpr int rounds = 3;
  const double alone = time(Replay(std::span(&call, 1), stream_, overlap), 1);
  if (alone > 1.5 * time_to_beat + launch_ms || alone > 10 * chain_ms) return alone;

  const std::vector<Call> chain(static_cast<size_t>(std::clamp(chain_ms / alone, 2.0, 24.0)), call);
  const Replay replay(chain, stream_, overlap);
  double best = time(replay, 1);
  for (int round = 1; round < rounds; ++round) best = std::min(best, time(replay, 1));
  return best / static_cast<double>(chain.size());
}

bool can_overlap_launches(int sm) { return sm >= 90 && driver().version >= 12030; }

}  // namespace camshaft::cuda
