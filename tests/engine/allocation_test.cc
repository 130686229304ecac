// The sanitizers need `operator new` for themselves.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/engine/gate.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace {

std::atomic<int64_t> allocations{0};

void* Counted(void* memory) {
  ++allocations;
  return memory != nullptr ? memory : throw std::bad_alloc();
}

}  // namespace

// The library's own `operator delete` frees these.
void* operator new(size_t size) { return Counted(std::malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return Counted(std::aligned_alloc(static_cast<size_t>(alignment), size));
}

namespace plait {
namespace {

TEST(Allocation, TheSteadyStateHasNone) {
  const Rig rig({Rig::kTbb, 2});
  Engine& engine = rig.engine();
  const Var shared = engine.NewVar();
  const auto push = [&](int tasks) {
    for (int i = 0; i < tasks; ++i) {
      const Var own = engine.NewVar();
      const std::array<char, TaskFn::kInlineBytes> closure{};
      engine.Push([closure] { static_cast<void>(closure); }, {shared}, {own});
      engine.DeleteVar(own);
    }
  };

  // Tasks and queues are reused, so the engine first sees more pending work than it will later.
  for (int round = 0; round < 2; ++round) {
    Gate gate(engine, shared);
    push(5000);
    gate.Open();
    engine.WaitForAll();
  }

  const int64_t before = allocations;
  ASSERT_GT(before, 0);
  for (int round = 0; round < 100; ++round) {
    engine.Push([] {}, {}, {shared});
    push(500);
    engine.WaitForAll();
  }
  EXPECT_EQ(allocations - before, 0);
}

}  // namespace
}  // namespace plait

#endif
