#include "benchmark/engine/driver.h"

namespace bench {

/// Tasks with `depend` clauses.
class OpenMp {
 public:
  static constexpr bool kTracksDependencies = true;

  explicit OpenMp(Settings settings) : threads_(settings.threads) {}

  template <typename Body>
  void Run(const Pattern& pattern, int64_t tasks, const Body& body) {
    int64_t submitted = 0;
#pragma omp parallel num_threads(threads_)
#pragma omp single
    pattern.ForEach(tasks, [&](const Step& step) {
      Submit(&step, &body, variables_);
      if (++submitted % kWindow == 0) {
#pragma omp taskwait
      }
    });
  }

 private:
  // libgomp searches the pending tasks on each submission: with no limit on them, one costs 100 µs.
  static constexpr int kWindow = 128;

  template <typename Body>
  static void Submit(const Step* step, const Body* body, [[maybe_unused]] char* variables) {
    // clang-format off
#pragma omp task depend(iterator(i = 0:step->num_reads), in: variables[step->reads[i]]) \
                 depend(out: variables[step->write])
    // clang-format on
    (*body)(*step);
  }

  const int threads_;
  char variables_[kVariables] = {};
};

}  // namespace bench

int main(int argc, char** argv) { return bench::Main<bench::OpenMp>(argc, argv); }
