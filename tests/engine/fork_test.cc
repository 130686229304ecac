// ThreadSanitizer supports neither TBB nor starting threads in a forked child.
#ifndef __SANITIZE_THREAD__

#include <sys/wait.h>
#include <unistd.h>

#include "tests/engine/gate.h"
#include "tests/support/errors.h"

namespace plait {
namespace {

/// Whether `body` passes its checks in a forked child, within ten seconds.
bool PassesInChild(FunctionRef<void()> body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Fork, AChildCannotWaitForACallbackThatIsNotItsToCall) {
  Engine& engine = Engine::Default();
  const Var held = engine.NewVar(), other = engine.NewVar();
  Gate gate(engine, held);
  EXPECT_TRUE(PassesInChild([&] {
    EXPECT_ERROR(engine.WaitForVar(held), "only the parent can finish");
    engine.Push([] { usleep(300'000); }, {}, {other});
    engine.WaitForVar(other);
  }));
  EXPECT_TRUE(PassesInChild([&] {
    gate.Open();
    engine.WaitForAll();
  }));
  gate.Open();
  engine.WaitForAll();
}

}  // namespace
}  // namespace plait

#endif
