// What every engine promises, misuse included.

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace plait {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

class Contract : public testing::TestWithParam<Rig::Setup> {
 protected:
  static void Boom() { Fail("boom"); }

  int x = 0;
  int y = 0;
  Rig rig{GetParam()};
  Engine& engine = rig.engine();
  const Var a = engine.NewVar();
  const Var b = engine.NewVar();
  const Var c = engine.NewVar();
};

INSTANTIATE_TEST_SUITE_P(Serial, Contract, testing::Values(Rig::Setup{Rig::kSerial}));
INSTANTIATE_TEST_SUITE_P(Threaded, Contract, testing::ValuesIn(Rig::Threaded({1, 4})));

TEST_P(Contract, AReadSeesTheWriteBeforeItAndNotTheOneAfter) {
  engine.Push([&] { std::this_thread::sleep_for(5ms), x = 1; }, {}, {a});
  engine.Push([&] { std::this_thread::sleep_for(5ms), y = x; }, {a}, {b});
  engine.Push([&] { x = 2; }, {}, {a});
  engine.WaitForVar(a);
  EXPECT_EQ(x, 2);
  EXPECT_EQ(y, 1);
}

TEST_P(Contract, ACallbackTaskHoldsItsVariablesUntilTheCall) {
  std::thread elsewhere;
  engine.PushAsync(
      [&](Completion done) {
        elsewhere = std::thread([&, done = std::move(done)]() mutable {
          std::this_thread::sleep_for(10ms);
          x = 7;
          done();
        });
      },
      {}, {a});
  engine.Push([&] { y = x; }, {a}, {b});
  engine.WaitForVar(b);
  EXPECT_EQ(y, 7);
  elsewhere.join();
}

TEST_P(Contract, VersionCountsPushedWrites) {
  engine.Push([] {}, {b}, {a});
  engine.Push([] {}, {a}, {a, a});
  EXPECT_EQ(engine.Version(a), 2);
  EXPECT_EQ(engine.Version(b), 0);
}

TEST_P(Contract, CleanupFollowsTheLastUseEvenAFailedOne) {
  engine.Push([&] { std::this_thread::sleep_for(5ms), x = 1, Boom(); }, {}, {a});
  engine.DeleteVar(a, [&] { y = x + 1; });
  EXPECT_ERROR(engine.WaitForAll(), "boom");
  EXPECT_EQ(y, 2);
  EXPECT_NO_THROW(engine.WaitForVar(engine.NewVar()));  // It takes over the spoiled one's slot.
}

TEST_P(Contract, AClosureOfAnySizeRunsAndIsGoneAfterTheWait) {
  const auto held = std::make_shared<int>(3);
  std::array<int, 100> large{};
  large.back() = 4;
  engine.Push([this, held, moved = std::make_unique<int>(5)] { x = *held * *moved; }, {}, {a});
  engine.Push([this, held, large] { x += large.back(); }, {a}, {a});
  engine.WaitForVar(a);
  EXPECT_EQ(x, 19);
  EXPECT_EQ(held.use_count(), 1);
}

TEST_P(Contract, AClosureIsDestroyedAsPartOfItsTask) {
  bool pushed = false;
  std::shared_ptr<void> held(nullptr, [&](void*) {
    engine.Push([&] { pushed = true; }, {}, {b});
    EXPECT_ERROR(engine.WaitForVar(a), "must not wait");
  });
  engine.Push([held = std::move(held)] {}, {}, {a});
  engine.WaitForAll();
  EXPECT_TRUE(pushed);
}

TEST_P(Contract, WaitForAllIncludesWhatTasksPush) {
  engine.Push(
      [&] {
        engine.Push([&] { std::this_thread::sleep_for(5ms), x *= 10; }, {a}, {a});
        x = 4;
      },
      {}, {a});
  engine.WaitForAll();
  EXPECT_EQ(x, 40);
}

TEST_P(Contract, ABlockingTaskMayWaitForItsOwnWork) {
  engine.PushBlocking(
      [&] {
        const Var inner = engine.NewVar();
        engine.Push([&] { x = 5; }, {}, {inner});
        engine.WaitForVar(inner);
        engine.Push([&] { x += 1; }, {inner}, {inner});
        engine.WaitForAll();
        y = x;
        engine.DeleteVar(inner);
      },
      {}, {a});
  engine.WaitForVar(a);
  EXPECT_EQ(y, 6);
}

TEST_P(Contract, AFailureStaysOnWhatItSpoiledUntilThatIsOverwritten) {
  engine.Push(Boom, {}, {a});
  engine.Push([&] { x = 1; }, {a}, {b});
  engine.Push([&] { y = 1; }, {}, {c});
  EXPECT_ERROR(engine.WaitForVar(b), "boom");
  EXPECT_ERROR(engine.WaitForVar(b), "boom");
  EXPECT_NO_THROW(engine.WaitForVar(c));
  EXPECT_ERROR(engine.WaitForAll(), "boom");
  EXPECT_NO_THROW(engine.WaitForAll());

  engine.Push([&] { x = 2; }, {b}, {b});
  EXPECT_ERROR(engine.WaitForVar(b), "boom");
  EXPECT_EQ(x, 0);
  engine.Push([&] { x = 3; }, {}, {b});
  engine.WaitForVar(b);
  EXPECT_EQ(x, 3);
}

TEST_P(Contract, ASkippedUpdateLeavesItsStateValidAndIsReportedOnce) {
  const std::array states{b};
  TaskOptions update;
  update.states = states;
  engine.Push(Boom, {}, {a});
  engine.Push([&] { x = 1; }, {a}, {}, update);
  engine.Push([&] { y = x + 5; }, {b}, {c});
  EXPECT_ERROR(engine.WaitForVar(c), "boom");
  EXPECT_NO_THROW(engine.WaitForVar(c));
  EXPECT_NO_THROW(engine.WaitForVar(b));
  EXPECT_EQ(y, 5);
}

TEST_P(Contract, TheEarliestFailureInPushOrderIsTheOneReported) {
  engine.Push([] { std::this_thread::sleep_for(10ms), Fail("first"); }, {}, {a});
  engine.Push([] { Fail("second"); }, {}, {b});
  engine.Push([] {}, {b, a}, {c});
  EXPECT_ERROR(engine.WaitForVar(c), "first");
  EXPECT_ERROR(engine.WaitForAll(), "first");
}

TEST_P(Contract, RunThrowsInsteadOfRunningOnSpoiledInput) {
  engine.Push(Boom, {}, {a});
  EXPECT_ERROR(engine.Run([&] { x = 1; }, {a}, {b}), "boom");
  EXPECT_EQ(x, 0);
  EXPECT_NO_THROW(engine.WaitForVar(b));
}

TEST_P(Contract, AVariableListedTwiceCountsOnce) {
  engine.Push([&] { x += 1; }, {a, a, b, b}, {a, c, c, a});
  engine.Push([&] { x *= 3; }, {c, a}, {a});
  engine.WaitForVar(a);
  EXPECT_EQ(x, 3);
}

TEST_P(Contract, ADeletedVariableIsRefusedEvenOnceItsSlotIsReused) {
  engine.DeleteVar(a);
  const Var successor = engine.NewVar();
  EXPECT_ERROR(engine.Push([&] { x = 1; }, {b}, {c, a}), "already deleted");
  EXPECT_ERROR(engine.WaitForVar(a), "already deleted");
  EXPECT_ERROR(engine.DeleteVar(a), "already deleted");
  EXPECT_ERROR(engine.Push([] {}, {Var()}, {}), "not made by NewVar");
  engine.Push([&] { y = 1; }, {}, {b, c, successor});
  engine.WaitForAll();
  EXPECT_EQ(x, 0);
  EXPECT_EQ(y, 1);
}

TEST_P(Contract, AWaitInsideAComputeTaskFailsTheTask) {
  engine.Push([&] { engine.WaitForVar(c); }, {}, {a});
  engine.Push([&] { engine.WaitForAll(); }, {}, {b});
  EXPECT_ERROR(engine.WaitForVar(a), "must not wait");
  EXPECT_ERROR(engine.WaitForVar(b), "must not wait");
}

TEST_P(Contract, ACallbackThatIsDroppedOrGivenAnErrorFailsTheTask) {
  engine.PushAsync([](Completion) {}, {}, {a});
  engine.PushAsync([](Completion) { Boom(); }, {}, {b});
  engine.PushAsync([](Completion done) { done(std::make_exception_ptr(Error("late"))); }, {}, {c});
  EXPECT_ERROR(engine.WaitForVar(a), "dropped without a call");
  EXPECT_ERROR(engine.WaitForVar(b), "boom");
  EXPECT_ERROR(engine.WaitForVar(c), "late");
}

TEST_P(Contract, ACallbackCalledTwiceIsAnError) {
  engine.PushAsync([](Completion done) { done(), done(); }, {}, {a});
  EXPECT_ERROR(engine.WaitForVar(a), "already called");
}

TEST_P(Contract, ThreadsThatPushInOppositeOrdersBothFinish) {
  const auto push = [&](Var first, Var second) {
    for (int i = 0; i < 5000; ++i) engine.Push([&] { ++x; }, {first, second}, {first});
  };
  std::thread other(push, a, b);
  push(b, a);
  other.join();
  engine.WaitForAll();
  EXPECT_EQ(x, 10000);
}

}  // namespace
}  // namespace plait
