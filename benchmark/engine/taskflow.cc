#include <taskflow/taskflow.hpp>

#include "benchmark/engine/driver.h"

namespace bench {

/// `dependent_async`, in its cheaper form with no future. It takes edges and not variables, so the
/// caller keeps the last writer of each variable, and the readers since.
class Taskflow {
 public:
  static constexpr bool kTracksDependencies = true;

  explicit Taskflow(Settings settings)
      : from_outside_(settings.spare_submitter), executor_(settings.threads - from_outside_) {}

  template <typename Body>
  void Run(const Pattern& pattern, int64_t tasks, const Body& body) {
    const auto submit = [&] {
      pattern.ForEach(tasks, [&](const Step& step) { Submit(step, [&] { body(step); }); });
    };
    from_outside_ ? submit() : executor_.silent_async(submit);
    executor_.wait_for_all();
  }

 private:
  struct Variable {
    tf::AsyncTask writer;
    std::vector<tf::AsyncTask> readers;
  };

  template <typename F>
  void Submit(const Step& step, F work) {
    Variable& target = variables_[step.write];
    std::vector<tf::AsyncTask>& edges = target.readers;
    // Readers follow the last writer, so an edge from it is needed only if there are none.
    if (edges.empty() && !target.writer.empty()) edges.push_back(std::move(target.writer));
    for (int i = 0; i < step.num_reads; ++i) {
      const tf::AsyncTask& writer = variables_[step.reads[i]].writer;
      if (!writer.empty()) edges.push_back(writer);
    }
    target.writer = executor_.silent_dependent_async(std::move(work), edges.begin(), edges.end());
    edges.clear();
    for (int i = 0; i < step.num_reads; ++i) {
      variables_[step.reads[i]].readers.push_back(target.writer);
    }
  }

  const bool from_outside_;
  tf::Executor executor_;
  std::array<Variable, kVariables> variables_;
};

}  // namespace bench

int main(int argc, char** argv) { return bench::Main<bench::Taskflow>(argc, argv); }
