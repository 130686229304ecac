// Returns from main with minutes of work pending, of every kind.

#include <plait/engine/engine.h>

#include <chrono>
#include <thread>
#include <utility>

int main() {
  using std::chrono::milliseconds;
  using std::this_thread::sleep_for;
  plait::Engine& engine = plait::Engine::Default();

  const plait::Var chain = engine.NewVar();
  for (int i = 0; i < 900; ++i) {
    engine.Push([] { sleep_for(milliseconds(100)); }, {}, {chain});
    engine.Push([] { sleep_for(milliseconds(100)); }, {}, {});
  }
  engine.PushBlocking([] { sleep_for(milliseconds(100'000)); }, {}, {});
  engine.PushAsync([](plait::Completion done) { new plait::Completion(std::move(done)); }, {}, {});
  sleep_for(milliseconds(50));
}
