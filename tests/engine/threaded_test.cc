// What only the threaded engine does: overlap, priorities, limits, and getting out of a wedge.

#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "engine/wait_hooks.h"
#include "tests/engine/gate.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace plait {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

/// Whether `count` callers were inside at once, within a generous time.
bool Meet(std::atomic<int>& arrived, int count) {
  ++arrived;
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (arrived < count && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return arrived >= count;
}

class Threaded : public testing::TestWithParam<Rig::Setup> {
 protected:
  Rig::Setup With(int threads) const { return {GetParam().pool, threads}; }
};

INSTANTIATE_TEST_SUITE_P(Pools, Threaded, testing::ValuesIn(Rig::Threaded({2})));

TEST_P(Threaded, ReadersOverlapOnTheWorkersAndTheWaitingCaller) {
  for (const int threads : {2, 8}) {
    const Rig rig(With(threads));
    const Var shared = rig.engine().NewVar();
    std::atomic<int> arrived{0};
    for (int i = 0; i < threads; ++i) {
      rig.engine().Push([&] { EXPECT_TRUE(Meet(arrived, threads)); }, {shared}, {});
    }
    rig.engine().WaitForAll();
  }
}

TEST_P(Threaded, AWaitingCallerHelpsWithTheLoopOfARunningTask) {
  const auto pool = Rig::MakePool(With(2));
  const auto engine = MakeThreadedEngine(pool.get());
  std::promise<void> started;
  std::atomic<int> arrived{0};
  engine->Push(
      [&] {
        started.set_value();
        pool->ForEach(2, [&](int64_t) { EXPECT_TRUE(Meet(arrived, 2)); });
      },
      {}, {});
  started.get_future().wait();
  engine->WaitForAll();
}

TEST_P(Threaded, NoMoreTasksRunAtOnceThanThePoolHasPlaces) {
  for (const int threads : {1, 3}) {
    const Rig rig(With(threads));
    std::atomic<int> running{0};
    const auto work = [&] {
      for (int i = 0; i < 20; ++i) {
        const Var var = rig.engine().NewVar();
        rig.engine().Push(
            [&] {
              EXPECT_LE(++running, threads);
              std::this_thread::sleep_for(200us);
              --running;
            },
            {}, {var});
        rig.engine().WaitForVar(var);
      }
    };
    std::vector<std::future<void>> callers(6);
    for (auto& caller : callers) caller = std::async(std::launch::async, work);
  }
}

TEST_P(Threaded, ReadyTasksStartByPriorityAndThenInPushOrder) {
  const Rig rig(With(1));
  const Var var = rig.engine().NewVar();
  Gate gate(rig.engine(), var);
  std::string order;
  for (const auto& [letter, priority] :
       {std::pair('d', 0), {'f', -3}, {'b', 5}, {'e', 0}, {'a', 9}, {'c', 5}}) {
    TaskOptions options;
    options.priority = priority;
    rig.engine().Push([&order, letter = letter] { order += letter; }, {var}, {}, options);
  }
  gate.Open();
  rig.engine().WaitForAll();
  EXPECT_EQ(order, "abcdef");
}

TEST_P(Threaded, ACheapTaskRunsOnThePusherOnlyIfItIsReady) {
  const Rig rig(With(2));
  const Var var = rig.engine().NewVar();
  TaskOptions cheap;
  cheap.cheap = true;
  int runs = 0;
  rig.engine().Push([&] { ++runs; }, {}, {var}, cheap);
  EXPECT_EQ(runs, 1);
  Gate gate(rig.engine(), var);
  rig.engine().Push([&] { ++runs; }, {}, {var}, cheap);
  EXPECT_EQ(runs, 1);
  gate.Open();
  rig.engine().WaitForAll();
  EXPECT_EQ(runs, 2);
}

TEST_P(Threaded, APusherIsHeldBackByTasksAndByBytes) {
  for (const auto& [bytes, most_pending] : {std::pair(0, 16), {300, 4}}) {
    const Rig rig(With(2), {/*tasks=*/16, /*bytes=*/1000});
    const Var var = rig.engine().NewVar();
    TaskOptions options;
    options.bytes = bytes;
    std::atomic<int> ended{0};
    int worst = 0;
    for (int pushed = 1; pushed <= 200; ++pushed) {
      rig.engine().Push([&] { std::this_thread::sleep_for(100us), ++ended; }, {}, {var}, options);
      worst = std::max(worst, pushed - ended);
    }
    rig.engine().WaitForAll();
    EXPECT_LE(worst, most_pending);
  }
}

TEST_P(Threaded, APusherThatHoldsTheCallbackIsNotHeldForEver) {
  const Rig rig(With(2), {/*tasks=*/16, /*bytes=*/1000});
  const Var var = rig.engine().NewVar();
  Gate gate(rig.engine(), var);
  std::atomic<int> runs{0};
  for (int i = 0; i < 10000; ++i) rig.engine().Push([&] { ++runs; }, {var}, {});
  EXPECT_EQ(runs, 0);
  gate.Open();
  rig.engine().WaitForAll();
  EXPECT_EQ(runs, 10000);
}

TEST_P(Threaded, ABlockingTaskThatWaitsOnItsOwnResultFails) {
  const Rig rig(With(2));
  const Var var = rig.engine().NewVar();
  rig.engine().PushBlocking([&] { rig.engine().WaitForVar(var); }, {}, {var});
  EXPECT_ERROR(rig.engine().WaitForVar(var), "deadlock");
}

TEST_P(Threaded, BlockingTasksTakeNoWorker) {
  const Rig rig(With(1));
  std::atomic<int> arrived{0};
  const auto meet = [&] { EXPECT_TRUE(Meet(arrived, 4)); };
  for (int i = 0; i < 3; ++i) rig.engine().PushBlocking(meet, {}, {});
  rig.engine().Push(meet, {}, {});
  rig.engine().WaitForAll();
}

TEST_P(Threaded, WaitForAllReturnsWhileAnotherThreadKeepsWorkPending) {
  const Rig rig(With(2));
  const Var busy = rig.engine().NewVar();
  std::atomic<bool> stop{false};
  std::thread other([&] {
    while (!stop) rig.engine().Push([] { std::this_thread::sleep_for(10us); }, {}, {busy});
  });
  bool ran = false;
  rig.engine().Push([&] { std::this_thread::sleep_for(20ms), ran = true; }, {}, {});
  rig.engine().WaitForAll();
  EXPECT_TRUE(ran);
  stop = true;
  other.join();
}

TEST_P(Threaded, AChainThatNeverEndsDoesNotStarveAnOlderTask) {
  const Rig rig(With(1));
  const Var start = rig.engine().NewVar(), chain = rig.engine().NewVar();
  Gate gate(rig.engine(), start);
  bool ran = false;
  int links = 0;
  const std::function<void()> link = [&] {
    if (!ran && ++links < 10000) rig.engine().Push(link, {}, {chain});
  };
  rig.engine().Push(link, {start}, {chain});
  rig.engine().Push([&] { ran = true; }, {start}, {});
  gate.Open();
  rig.engine().WaitForAll();
  EXPECT_LT(links, 100);
}

TEST_P(Threaded, AnInterruptedWaitGivesUpItsPlace) {
  const Rig rig(With(2));
  const Var var = rig.engine().NewVar();
  Gate gate(rig.engine(), var);
  static constexpr WaitHooks kInterrupt = {
      []() -> void* { return nullptr; }, [](void*) { Fail("interrupted"); }, [](void*) noexcept {}};
  int value = 0;
  SetWaitHooks(&kInterrupt);
  EXPECT_ERROR(rig.engine().Run([&] { value = 1; }, {}, {var}), "interrupted");
  SetWaitHooks(nullptr);
  rig.engine().Push([&] { value += 10; }, {var}, {var});
  gate.Open();
  rig.engine().WaitForVar(var);
  EXPECT_EQ(value, 10);
}

}  // namespace
}  // namespace plait
