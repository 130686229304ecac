#include <tbb/global_control.h>
#include <tbb/task_group.h>

#include "benchmark/engine/driver.h"

namespace bench {

/// A bare spawn, which ignores the variables: what a task costs with no ordering at all.
class Tbb {
 public:
  static constexpr bool kTracksDependencies = false;

  explicit Tbb(Settings settings)
      : threads_(tbb::global_control::max_allowed_parallelism, settings.threads) {}

  template <typename Body>
  void Run(const Pattern& pattern, int64_t tasks, const Body& body) {
    tbb::task_group group;
    pattern.ForEach(tasks, [&](const Step& step) { group.run([&] { body(step); }); });
    group.wait();
  }

 private:
  tbb::global_control threads_;
};

}  // namespace bench

int main(int argc, char** argv) { return bench::Main<bench::Tbb>(argc, argv); }
