// The ordering contract: seeded random programs must give what the serial engine gives.
//
// PLAIT_TEST_TASKS sets how many tasks each setup runs. The long mode is that, set high.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "base/env.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"
#include "tests/support/mix.h"

namespace plait {
namespace {

/// Ends callback tasks from a thread that the engine does not know.
class Courier {
 public:
  ~Courier() {
    Send({});
    thread_.join();
  }

  void Send(TaskFn job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    arrived_.notify_one();
  }

 private:
  void Serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      arrived_.wait(lock, [&] { return !jobs_.empty(); });
      TaskFn job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      if (!job) return;
      Completion none;
      job(none);
    }
  }

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<TaskFn> jobs_;
  std::thread thread_{[this] { Serve(); }};
};

/// One step of a program. Cells are plain integers: only the engine keeps them from racing.
struct Instruction {
  enum Kind { kCompute, kCallback, kBlocking, kLook, kReplace };

  Kind kind = kCompute;
  std::vector<int> reads, writes, states;
  bool fails = false;
  bool cheap = false;
  int priority = 0;
};

std::vector<Instruction> Generate(uint64_t seed, int length, int cells, bool with_replacement) {
  std::mt19937_64 random(seed);
  const auto below = [&](int n) { return static_cast<int>(random() % n); };
  const auto some = [&](int most) {
    std::vector<int> chosen(below(most + 1));
    for (int& cell : chosen) cell = below(cells);  // Repeats are part of the test.
    return chosen;
  };
  std::vector<Instruction> program(length);
  for (Instruction& step : program) {
    const int dice = below(200);
    step.kind = dice < 6                        ? Instruction::kCallback
                : dice < 7                      ? Instruction::kBlocking
                : dice < 8                      ? Instruction::kLook
                : dice < 14 && with_replacement ? Instruction::kReplace
                                                : Instruction::kCompute;
    step.reads = some(below(10) == 0 ? 7 : 2);
    step.writes = step.kind == Instruction::kReplace ? std::vector{below(cells)} : some(2);
    if (below(10) == 0) step.states = some(1);
    step.fails = below(400) == 0;
    step.cheap = below(8) == 0;
    step.priority = below(4) == 0 ? below(5) - 2 : 0;
  }
  return program;
}

/// Runs a program, and notes what each instruction saw.
class Machine {
 public:
  Machine(Engine& engine, const std::vector<Instruction>& program, int cells)
      : engine_(engine), program_(program), seen_(program.size()), places_(program.size()) {
    for (int i = 0; i < cells; ++i) cells_.push_back(NewCell());
  }

  /// Has each instruction that runs note its place among all that have.
  void NotePlaces() { notes_places_ = true; }
  uint64_t place(size_t index) const { return places_[index]; }

  void Issue(size_t index) {
    const Instruction& step = program_[index];
    if (step.kind == Instruction::kReplace) return Replace(index, cells_[step.writes[0]]);
    const auto vars = [&](const std::vector<int>& which) {
      std::vector<Var> list(which.size());
      for (size_t i = 0; i < which.size(); ++i) list[i] = cells_[which[i]]->var;
      return list;
    };
    const std::vector<Var> reads = vars(step.reads), writes = vars(step.writes),
                           states = vars(step.states);
    TaskOptions options;
    options.states = states;
    options.cheap = step.cheap;
    options.priority = step.priority;
    auto body = Body(index);
    switch (step.kind) {
      case Instruction::kCallback:
        return engine_.PushAsync(ViaCourier(std::move(body)), reads, writes, options);
      case Instruction::kBlocking:
        return engine_.PushBlocking(std::move(body), reads, writes, options);
      case Instruction::kLook:
        if (!step.reads.empty()) seen_[index] = Look(*cells_[step.reads[0]]);
        return;
      default:
        return engine_.Push(std::move(body), reads, writes, options);
    }
  }

  /// All that the program saw and left behind.
  std::vector<uint64_t> Finish() {
    std::vector<uint64_t> result{Outcome([&] { return engine_.WaitForAll(), 0; })};
    for (Cell* cell : cells_) {
      result.push_back(Look(*cell));
      engine_.DeleteVar(cell->var, [cell] { delete cell; });
    }
    engine_.WaitForAll();
    result.insert(result.end(), seen_.begin(), seen_.end());
    return result;
  }

 private:
  struct Cell {
    Var var;
    uint64_t value = 1;
  };

  Cell* NewCell() { return new Cell{engine_.NewVar()}; }

  void Replace(size_t index, Cell*& cell) {
    engine_.DeleteVar(cell->var, [this, index, cell] {
      seen_[index] = cell->value;
      delete cell;
    });
    cell = NewCell();
  }

  std::function<void()> Body(size_t index) {
    const Instruction& step = program_[index];
    std::vector<Cell*> in, out;
    for (const auto& list : {step.reads, step.states}) {
      for (const int cell : list) in.push_back(cells_[cell]);
    }
    for (const auto& list : {step.writes, step.states}) {
      for (const int cell : list) out.push_back(cells_[cell]);
    }
    return [this, index, in = std::move(in), out = std::move(out)] {
      if (notes_places_) places_[index] = ++clock_;
      uint64_t digest = index;
      for (const Cell* cell : in) digest = Mix(digest, cell->value);
      seen_[index] = digest;
      if (digest % 64 == 0) std::this_thread::yield();
      if (program_[index].fails) Fail(index);
      for (Cell* cell : out) cell->value = digest = Mix(digest, 1);
    };
  }

  std::function<void(Completion)> ViaCourier(std::function<void()> body) {
    return [this, body = std::move(body)](Completion done) {
      courier_.Send([body, done = std::move(done)]() mutable {
        std::exception_ptr error;
        try {
          body();
        } catch (const Error&) {
          error = std::current_exception();
        }
        done(std::move(error));
      });
    };
  }

  // A first error may only tell of a skipped update, and a second then finds the value.
  uint64_t Look(const Cell& cell) {
    const auto read = [&] {
      uint64_t value = 0;
      engine_.Run([&] { value = cell.value; }, {cell.var}, {});
      return value;
    };
    Outcome(read);
    return Outcome(read);
  }

  template <typename F>
  static uint64_t Outcome(F read) {
    try {
      return read();
    } catch (const Error& error) {
      return std::stoull(error.what());
    }
  }

  Engine& engine_;
  const std::vector<Instruction>& program_;
  std::vector<Cell*> cells_;
  std::vector<uint64_t> seen_;
  std::vector<uint64_t> places_;
  bool notes_places_ = false;
  std::atomic<uint64_t> clock_{0};
  Courier courier_;
};

constexpr int kLength = 5000;

int CellsFor(uint64_t seed) { return 2 << (seed % 7); }

template <typename Issue>
void OnThreads(int threads, Issue issue) {
  std::vector<std::thread> pushers(threads);
  for (int i = 0; i < threads; ++i) pushers[i] = std::thread(issue, i);
  for (std::thread& pusher : pushers) pusher.join();
}

std::vector<uint64_t> RunSerially(const std::vector<Instruction>& program, int cells,
                                  const std::vector<size_t>& order) {
  const Rig serial({Rig::kSerial});
  Machine machine(serial.engine(), program, cells);
  for (const size_t index : order) machine.Issue(index);
  return machine.Finish();
}

class RandomPrograms : public testing::TestWithParam<Rig::Setup> {
 protected:
  /// Calls `check` with a different seed for each program of each setup.
  template <typename Check>
  void ForEachSeed(Check check) {
    const int64_t tasks = GetEnvInt("PLAIT_TEST_TASKS", 1).value_or(40000);
    const uint64_t first = (uint64_t{GetParam().pool} * 100 + GetParam().threads) << 32;
    for (uint64_t seed = first;
         static_cast<int64_t>(seed - first) * kLength < tasks && !HasFailure(); ++seed) {
      SCOPED_TRACE(StrCat("seed ", seed));
      check(seed);
    }
  }

  const Rig rig{GetParam(), {/*tasks=*/256, /*bytes=*/1 << 20}};
};

INSTANTIATE_TEST_SUITE_P(Workers, RandomPrograms, testing::ValuesIn(Rig::Threaded({1, 2, 8, 32})));

// The pushers share a lock, which fixes the push order. They take it in whatever order they come.
TEST_P(RandomPrograms, MatchTheSerialEngine) {
  ForEachSeed([&](uint64_t seed) {
    const int cells = CellsFor(seed);
    const auto program = Generate(seed, kLength, cells, /*with_replacement=*/true);
    Machine machine(rig.engine(), program, cells);
    std::mutex mutex;
    std::vector<size_t> order;
    OnThreads(1 + static_cast<int>(seed % 3), [&](int) {
      for (;;) {
        const std::lock_guard lock(mutex);
        if (order.size() == program.size()) return;
        order.push_back(order.size());
        machine.Issue(order.back());
      }
    });
    ASSERT_EQ(machine.Finish(), RunSerially(program, cells, order));
  });
}

// With no lock, the push order is unknown. But some serial order must explain the result, and it
// must keep each thread's own order among tasks that conflict.
TEST_P(RandomPrograms, FromRacingPushersMatchASerialOrder) {
  ForEachSeed([&](uint64_t seed) {
    constexpr int kPushers = 4;
    const int cells = CellsFor(seed);
    auto program = Generate(seed, kLength, cells, /*with_replacement=*/false);
    for (Instruction& step : program) {
      step.fails = false;  // A skipped task would leave no mark of its place.
      if (step.kind == Instruction::kLook) step.kind = Instruction::kCompute;
    }
    Machine machine(rig.engine(), program, cells);
    machine.NotePlaces();
    OnThreads(kPushers, [&](int pusher) {
      for (size_t i = pusher; i < program.size(); i += kPushers) machine.Issue(i);
    });
    const std::vector<uint64_t> result = machine.Finish();

    std::vector<size_t> order(program.size());
    std::vector<uint64_t> last_write(kPushers * cells);
    for (size_t i = 0; i < program.size(); ++i) {
      order.at(machine.place(i) - 1) = i;
      uint64_t* own = &last_write[i % kPushers * cells];
      for (const int cell : program[i].reads) ASSERT_LT(own[cell], machine.place(i));
      for (const int cell : program[i].writes)
        ASSERT_LE(std::exchange(own[cell], machine.place(i)), machine.place(i));
    }
    ASSERT_EQ(result, RunSerially(program, cells, order));
  });
}

}  // namespace
}  // namespace plait
