#pragma once

// The body of each system's program, which takes one measurement and prints it.
//
// A system is made from `Settings`. Its `Run(pattern, tasks, body)` submits a task that calls
// `body(step)` for each step, and waits for them all.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <thread>

#include "benchmark/engine/patterns.h"

namespace bench {

struct Settings {
  int threads;
  /// For systems that let the user choose: one of the threads only submits.
  bool spare_submitter;
};

template <typename F>
double Nanoseconds(F work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

/// Computes for a time in proportion to `rounds`, touching no memory.
[[gnu::noinline]] inline void Compute(int64_t rounds) {
  for (uint64_t x = 1; rounds > 0; --rounds) {
    x = x * x + 1;
    asm volatile("" : "+r"(x));
  }
}

/// Whether the system gives the result of running the steps in order.
template <typename System>
bool KeepsOrder(System& system, const Pattern& pattern) {
  constexpr int64_t kTasks = 20'000;
  using Values = std::array<uint64_t, kVariables>;
  const auto mix_into = [](Values& values) {
    return [&values](const Step& step) {
      uint64_t sum = values[step.write] + 1;
      for (int i = 0; i < step.num_reads; ++i) sum = sum * 31 + values[step.reads[i]];
      values[step.write] = sum;
    };
  };
  Values expected{}, got{};
  pattern.ForEach(kTasks, mix_into(expected));
  system.Run(pattern, kTasks, mix_into(got));
  return got == expected;
}

/// Nanoseconds per empty task, the median of enough runs to make up 100,000 tasks.
template <typename System>
double CostPerTask(System& system, const Pattern& pattern, int64_t tasks) {
  std::vector<double> times((100'000 + tasks - 1) / tasks);
  for (double& time : times) {
    time = Nanoseconds([&] { system.Run(pattern, tasks, [](const Step&) {}); });
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / tasks;
}

/// Nanoseconds to run tasks that each compute for `rounds`.
template <typename System>
double TimeWithWork(System& system, const Pattern& pattern, int64_t tasks, int64_t rounds) {
  return Nanoseconds([&] { system.Run(pattern, tasks, [=](const Step&) { Compute(rounds); }); });
}

/// The length in nanoseconds of the shortest task with which half of the threads' time goes to
/// the tasks themselves. It tries longer and longer tasks, and interpolates between the last two.
template <typename System>
double SmallestEfficientTask(System& system, const Pattern& pattern, int threads) {
  double last_length = 0, last_efficiency = 0;
  for (int64_t rounds = 16; rounds < 1'000'000; rounds += rounds / 2) {
    const int64_t tasks = std::clamp<int64_t>(20'000'000 / rounds, 256, 20'000);
    const double alone =
        Nanoseconds([&] { pattern.ForEach(tasks, [&](const Step&) { Compute(rounds); }); });
    const double efficiency = alone / threads / TimeWithWork(system, pattern, tasks, rounds);
    const double length = alone / tasks;
    if (efficiency >= 0.5) {
      const double share = (0.5 - last_efficiency) / (efficiency - last_efficiency);
      return last_length + share * (length - last_length);
    }
    last_length = length;
    last_efficiency = efficiency;
  }
  return INFINITY;
}

/// Milliseconds of CPU time that the process uses per second, once its threads have had time to
/// notice that there is no work.
inline double IdleCpuTime() {
  using std::chrono::milliseconds;
  std::this_thread::sleep_for(milliseconds(250));
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(milliseconds(250));
  return 4000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

// `getrusage` would count the peak of the process that started this one.
inline double PeakMebibytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = NAN;
  status >> kibibytes;
  return kibibytes / 1024;
}

template <typename System>
double Measure(const std::string& what, const Pattern& pattern, int64_t tasks, Settings settings) {
  System system(settings);
  if constexpr (System::kTracksDependencies) {
    if (!KeepsOrder(system, pattern)) throw std::runtime_error("tasks ran out of order");
  }
  TimeWithWork(system, pattern, /*tasks=*/10'000, /*rounds=*/0);  // To warm up.

  if (what == "cost") return CostPerTask(system, pattern, tasks);
  if (what == "memory") return CostPerTask(system, pattern, tasks), PeakMebibytes();
  if (what == "work") return TimeWithWork(system, pattern, tasks, /*rounds=*/50'000) / 1e6;
  if (what == "granularity") return SmallestEfficientTask(system, pattern, settings.threads);
  if (what == "idle") return IdleCpuTime();
  throw std::invalid_argument("there is no measurement named " + what);
}

template <typename System>
int Main(int argc, char** argv) try {
  if (argc != 6) throw std::invalid_argument("takes MEASUREMENT PATTERN TASKS THREADS SPARE");
  const Settings settings{std::stoi(argv[4]), std::stoi(argv[5]) != 0};
  std::printf("%f\n", Measure<System>(argv[1], Pattern(argv[2]), std::stoll(argv[3]), settings));
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return EXIT_FAILURE;
}

}  // namespace bench
