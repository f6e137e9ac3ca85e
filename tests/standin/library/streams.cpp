// Streams, events and graphs. Work is done as it is enqueued, so nothing ever has to wait.
#include <atomic>
#include <bit>
#include <queue>
#include <set>
#include <span>

#include "objects.h"

namespace standin {
namespace {

uint64_t last_id = 0;
std::atomic<long> instantiations = 0;
std::atomic<long> waits = 0;
thread_local int capture_mode = 0;

/// Null, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD` are streams that nobody made.
bool is_default(api::Stream stream) { return std::bit_cast<uintptr_t>(stream) <= 2; }

std::shared_ptr<Capture> capture_of(api::Stream stream) {
  if (is_default(stream)) return nullptr;
  require_current(objects().streams[stream].context);
  return stream->capture;
}

int capture_status(const Capture* capture) {
  if (capture == nullptr) return 0;
  return capture->invalidated ? 2 : 1;
}

void forbid_during(Capture* capture, const char* why, Status status = Status::capture_unsupported) {
  if (capture == nullptr) return;
  capture->invalidated = true;
  throw Refusal{status, why};
}

void require_valid(const Capture& capture) {
  require(!capture.invalidated, "an earlier error spoiled the capture", Status::capture_invalidated);
}

void perform(const Work& work) {
  std::visit([](const auto& action) { action(); }, work);
}

void destroy_graph(api::Graph graph) {
  for (api::GraphNode node : objects().graphs[graph].nodes) objects().nodes.remove(node);
  objects().graphs.remove(graph);
}

/// Of the nodes that could run, always the latest, so that a missing dependency gives a wrong answer.
std::vector<uint64_t> most_reckless_order(std::span<const api::GraphNode> nodes) {
  std::map<uint64_t, size_t> unmet;
  std::multimap<uint64_t, uint64_t> followers;
  std::priority_queue<uint64_t> ready;
  for (api::GraphNode node : nodes) {
    unmet[node->id] = node->dependencies.size();
    for (const uint64_t earlier : node->dependencies) followers.emplace(earlier, node->id);
    if (node->dependencies.empty()) ready.push(node->id);
  }
  std::vector<uint64_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (auto [next, end] = followers.equal_range(order.back()); next != end; ++next) {
      if (--unmet[next->second] == 0) ready.push(next->second);
    }
  }
  return order;
}

const api::EventHandle& uncaptured(api::Event event) {
  require(objects().events[event].capture == nullptr, "the event was recorded in a capture",
          Status::captured_event);
  return *event;
}

}  // namespace

void enqueue(api::Stream stream, Work work) {
  const auto capture = capture_of(stream);
  if (capture == nullptr) {
    perform(work);
    return;
  }
  require_valid(*capture);
  stream->last_node = objects().nodes.add({++last_id, std::move(work), capture->dependencies});
  capture->dependencies = {last_id};
  capture->graph->nodes.push_back(stream->last_node);
}

void require_no_strict_capture() {
  if (capture_mode == api::capture_relaxed) return;
  for (const auto& [handle, stream] : objects().streams.all()) {
    if (stream->capture != nullptr && stream->capture->strict_for == std::this_thread::get_id())
      forbid_during(stream->capture.get(), "only a relaxed capture permits this call");
  }
}

extern "C" {

long camshaft_standin_instantiations() { return instantiations; }

api::Result cuStreamCreate(api::Stream* stream, unsigned flags) {
  return serve_in_context([&] {
    require(flags <= api::stream_non_blocking, "the flags are unknown");
    *stream = objects().streams.add({current_context()});
  });
}

api::Result cuStreamDestroy_v2(api::Stream stream) {
  return serve([&] { objects().streams.remove(stream); });
}

long camshaft_standin_waits() { return waits; }

api::Result cuStreamSynchronize(api::Stream stream) {
  ++waits;
  return serve_in_context(
      [&] { forbid_during(capture_of(stream).get(), "a capturing stream cannot be waited for"); });
}

api::Result cuStreamWaitEvent(api::Stream stream, api::Event event, unsigned flags) {
  return serve_in_context([&] {
    require(flags == 0, "the stand-in lacks these flags", Status::not_supported);
    const auto capture = capture_of(stream);
    if (objects().events[event].capture == nullptr) {
      if (event->time)
        forbid_during(capture.get(), "a capture cannot wait for work outside it", Status::capture_isolation);
      return;
    }
    require_valid(*event->capture);
    require(!is_default(stream) && (capture == nullptr || capture == event->capture),
            "the stream cannot join the event's capture", Status::capture_isolation);
    stream->capture = event->capture;
  });
}

api::Result cuEventCreate(api::Event* event, unsigned flags) {
  return serve_in_context(
      [&] { *event = objects().events.add({current_context(), (flags & api::event_untimed) == 0}); });
}

api::Result cuEventDestroy_v2(api::Event event) {
  return serve([&] { objects().events.remove(event); });
}

api::Result cuEventRecord(api::Event event, api::Stream stream) {
  return serve_in_context([&] {
    require_current(objects().events[event].context);
    event->capture = capture_of(stream);
    event->time = std::chrono::steady_clock::now();
  });
}

api::Result cuEventSynchronize(api::Event event) {
  ++waits;
  return serve([&] { uncaptured(event); });
}

api::Result cuEventElapsedTime(float* milliseconds, api::Event start, api::Event end) {
  const auto time_of = [](const api::EventHandle& event) {
    if (!event.timed || !event.time)
      throw Refusal{Status::invalid_handle, "the event is untimed or unrecorded"};
    return *event.time;
  };
  return serve([&] {
    const auto elapsed = time_of(uncaptured(end)) - time_of(uncaptured(start));
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

api::Result cuStreamBeginCapture_v2(api::Stream stream, int mode) {
  return serve_in_context([&] {
    require(!is_default(stream), "a default stream cannot be captured", Status::capture_unsupported);
    require(capture_of(stream) == nullptr, "the stream is already capturing", Status::illegal_state);
    stream->capture = std::make_shared<Capture>(Capture{objects().graphs.add({}), stream, ++last_id});
    if (mode != api::capture_relaxed) stream->capture->strict_for = std::this_thread::get_id();
  });
}

api::Result cuStreamEndCapture(api::Stream stream, api::Graph* graph) {
  return serve_in_context([&] {
    *graph = nullptr;
    const auto capture = capture_of(stream);
    require(capture != nullptr && capture->origin == stream, "the stream began no capture",
            Status::illegal_state);
    for (const auto& [handle, member] : objects().streams.all()) {
      if (member->capture == capture) *member = {member->context};
    }
    if (capture->invalidated) destroy_graph(capture->graph);
    require_valid(*capture);
    *graph = capture->graph;
    capture->invalidated = true;  // Its events must not lead a stream back into it.
  });
}

api::Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return serve([&] { std::swap(*mode, capture_mode); });
}

api::Result cuStreamIsCapturing(api::Stream stream, int* status) {
  return serve_in_context([&] { *status = capture_status(capture_of(stream).get()); });
}

api::Result cuStreamGetCaptureInfo_v2(api::Stream stream, int* status, uint64_t* id, api::Graph* graph,
                                      const api::GraphNode** dependencies, size_t* dependency_count) {
  return serve_in_context([&] {
    require(status != nullptr, "the status is not optional");
    const auto capture = capture_of(stream);
    *status = capture_status(capture.get());
    if (*status != 1) return;
    if (id != nullptr) *id = capture->id;
    if (graph != nullptr) *graph = capture->graph;
    if (dependencies != nullptr) *dependencies = &stream->last_node;
    if (dependency_count != nullptr) *dependency_count = stream->last_node != nullptr ? 1 : 0;
  });
}

api::Result cuStreamUpdateCaptureDependencies(api::Stream stream, api::GraphNode* dependencies, size_t count,
                                              unsigned flags) {
  return serve_in_context([&] {
    const auto capture = capture_of(stream);
    require(capture != nullptr, "the stream is not capturing", Status::illegal_state);
    require(flags == api::replace_dependencies, "the stand-in lacks these flags", Status::not_supported);
    require(std::set(dependencies, dependencies + count).size() == count, "a dependency is repeated");
    capture->dependencies.clear();
    for (api::GraphNode node : std::span(dependencies, count))
      capture->dependencies.push_back(objects().nodes[node].id);
  });
}

api::Result cuGraphDestroy(api::Graph graph) {
  return serve([&] { destroy_graph(graph); });
}

api::Result cuGraphInstantiateWithFlags(api::GraphExec* executable, api::Graph graph,
                                        unsigned long long /*flags*/) {
  return serve_in_context([&] {
    api::GraphExecHandle made = {current_context()};
    for (api::GraphNode node : objects().graphs[graph].nodes) made.work.emplace(node->id, node->work);
    made.order = most_reckless_order(graph->nodes);
    *executable = objects().executables.add(std::move(made));
    ++instantiations;
  });
}

api::Result cuGraphExecDestroy(api::GraphExec executable) {
  return serve([&] { objects().executables.remove(executable); });
}

api::Result cuGraphLaunch(api::GraphExec executable, api::Stream stream) {
  return serve_in_context([&] {
    require_current(objects().executables[executable].context);
    forbid_during(capture_of(stream).get(), "a graph cannot be launched into a capturing stream");
    for (const uint64_t node : executable->order) perform(executable->work.at(node));
  });
}

api::Result cuGraphExecKernelNodeSetParams_v2(api::GraphExec executable, api::GraphNode node,
                                              const api::KernelNodeParams* parameters) {
  return serve_in_context([&] {
    auto& work = objects().executables[executable].work;
    const auto found = work.find(objects().nodes[node].id);
    require(found != work.end() && std::holds_alternative<KernelCall>(found->second),
            "the node is not a kernel of this graph");
    auto& old = std::get<KernelCall>(found->second);
    KernelCall call = {parameters->function,     parameters->grid, parameters->block,
                       parameters->shared_bytes, old.cluster,      old.dependent};
    call.bind(parameters->parameters, parameters->extra);
    old = std::move(call);
  });
}

}  // extern "C"
}  // namespace standin
