#include "benchmark/engine/driver.h"
#include "engine/engine.h"

namespace bench {

/// The process's engine, which takes its settings from the environment.
class Plait {
 public:
  static constexpr bool kTracksDependencies = true;

  explicit Plait(Settings) {
    for (plait::Var& var : vars_) var = engine_.NewVar();
  }

  template <typename Body>
  void Run(const Pattern& pattern, int64_t tasks, const Body& body) {
    pattern.ForEach(tasks, [&](const Step& step) {
      plait::Var reads[kMostReads];
      for (int i = 0; i < step.num_reads; ++i) reads[i] = vars_[step.reads[i]];
      engine_.Push([&] { body(step); }, {reads, step.num_reads}, {vars_[step.write]});
    });
    engine_.WaitForAll();
  }

 private:
  plait::Engine& engine_ = plait::Engine::Default();
  std::array<plait::Var, kVariables> vars_;
};

}  // namespace bench

int main(int argc, char** argv) { return bench::Main<bench::Plait>(argc, argv); }
