// Runs a kernel, a cluster at a time, with a fibre for each CUDA thread.
//
// The schedule is as unfair as the rules allow, so that missing synchronisation gives wrong answers: a thread
// runs until it must wait, whoever woke last runs first, and asynchronous work happens only when it is waited
// for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "../twins/machine.h"
#include "fibre.h"

namespace standin {

constexpr unsigned warp_size = 32;

/// Fills memory that holds nothing yet. It reads as NaN in every floating-point type.
constexpr int poison = 0xff;

struct Grid {
  const Signature* signature;
  void* entry;
  const void* arguments;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  unsigned cluster;
  bool dependent;
};

/// Gives what went wrong, or "". One caller at a time.
std::string run(const Grid& grid);

// The rest is for the files that implement instructions.

struct Thread;
struct Block;
using Sleepers = std::vector<Thread*>;

/// The barrier of a block or a cluster. Threads that have exited count as arrived.
struct Gate {
  unsigned living = 0;
  unsigned missing = 0;
  unsigned phase = 1;
  Sleepers sleepers;
};

/// An `mbarrier`, with the copies that will report to it.
struct MemoryBarrier {
  struct Delivery {
    char* to;
    std::vector<char> bytes;
  };

  int arrivals = 0;
  int missing = 0;
  int expected_bytes = 0;
  int parity = 0;  // Of the phase under way.
  std::vector<Delivery> in_flight;
  Sleepers sleepers;
};

struct AsyncCopy {
  int group;
  void* to;
  std::array<char, 16> bytes;
};

struct AsyncProduct {
  int group;
  void* sums;
  int columns;
  Factor left;
  Factor right;
  uint64_t a;
  uint64_t b;
  const unsigned* left_words = nullptr;  // In place of `a`. The right factor is then N-major.
};

/// One thread's unfinished work, oldest first.
template <class Work>
struct Queue {
  std::vector<Work> items;
  int committed = 0;

  /// How many items must finish, to leave at most `pending` committed groups.
  [[nodiscard]] size_t due(int pending) const {
    size_t count = 0;
    while (count < items.size() && items[count].group < committed - pending) ++count;
    return count;
  }

  void drop(size_t count) { items.erase(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count)); }
};

/// Each lane's operands for an instruction that a warp executes together.
using Lanes = std::array<void*, warp_size>;
using WarpInstruction = void (*)(const Lanes&);

struct Warp {
  WarpInstruction instruction = nullptr;
  Lanes lanes{};
  Sleepers sleepers;
};

struct Thread {
  Block* block = nullptr;
  unsigned number = 0;
  char* stack = nullptr;
  Continuation continuation = nullptr;
  const char* waits_for = nullptr;
  bool exited = false;
  bool fenced_wgmmas = false;
  unsigned cluster_arrival = 0;  // The phase that it arrived in and has not waited for, or 0.
  Queue<AsyncCopy> copies;
  Queue<AsyncProduct> products;
};

struct Block {
  /// The system keeps the start of shared memory, so a kernel's addresses begin here.
  static constexpr unsigned first_address = 1024;

  unsigned number = 0;
  char* shared = nullptr;
  unsigned shared_bytes = 0;
  Gate gate;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::map<unsigned, MemoryBarrier> barriers;  // By address.
};

Thread& this_thread();
Block& block_in_cluster(int rank);

/// Abandons the launch. It unwinds nothing, so callers should own no memory.
[[noreturn]] void trap(const char* why);

inline void trap_unless(bool condition, const char* why) {
  if (!condition) trap(why);
}

/// The address of `bytes` in this block's shared memory, once their bounds and alignment are checked.
unsigned checked_shared_address(const void* pointer, size_t bytes, unsigned alignment);

void sleep_among(Sleepers& sleepers, const char* waits_for);
void wake(Sleepers& sleepers);

/// Wakes them, and lets them run before this thread goes on.
void give_way_to(Sleepers& sleepers);

/// Waits for the whole warp. The last lane to come executes the instruction for all.
void execute_as_warp(WarpInstruction instruction, void* operands, const char* name);

}  // namespace standin
