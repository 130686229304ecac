#include <starpu.h>

#include "benchmark/engine/driver.h"

namespace bench {

/// Tasks on handles that hold no data, so that only the ordering costs anything.
class StarPu {
 public:
  static constexpr bool kTracksDependencies = true;

  explicit StarPu(Settings settings) {
    starpu_conf conf;
    starpu_conf_init(&conf);
    conf.ncpus = settings.threads - settings.spare_submitter;
    conf.ncuda = conf.nopencl = 0;
    Check(starpu_init(&conf));
    for (starpu_data_handle_t& handle : handles_) starpu_void_data_register(&handle);
  }

  ~StarPu() {
    for (starpu_data_handle_t handle : handles_) starpu_data_unregister(handle);
    starpu_shutdown();
  }

  template <typename Body>
  void Run(const Pattern& pattern, int64_t tasks, const Body& body) {
    static const Body* running_body;
    running_body = &body;
    starpu_codelet codelet;
    starpu_codelet_init(&codelet);
    codelet.cpu_funcs[0] = [](void**, void* step) { (*running_body)(*static_cast<Step*>(step)); };
    codelet.nbuffers = STARPU_VARIABLE_NBUFFERS;
    pattern.ForEach(tasks, [&](const Step& step) { Submit(codelet, step); });
    Check(starpu_task_wait_for_all());
  }

 private:
  static void Check(int status) {
    if (status != 0) throw std::runtime_error("StarPU failed with " + std::to_string(status));
  }

  void Submit(starpu_codelet& codelet, const Step& step) {
    starpu_task* task = starpu_task_create();
    task->cl = &codelet;
    task->cl_arg = const_cast<Step*>(&step);
    task->nbuffers = step.num_reads + 1;
    for (int i = 0; i < task->nbuffers; ++i) {
      const bool reads = i < step.num_reads;
      task->handles[i] = handles_[reads ? step.reads[i] : step.write];
      task->modes[i] = reads ? STARPU_R : STARPU_W;
    }
    Check(starpu_task_submit(task));
  }

  std::array<starpu_data_handle_t, kVariables> handles_;
};

}  // namespace bench

int main(int argc, char** argv) { return bench::Main<bench::StarPu>(argc, argv); }
