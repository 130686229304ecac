// Seeded random programs of kernels, copies and host tasks over a GPU's pool must give what the
// serial engine gives, while memory is freed and reused ahead of the work that uses it.

#include <cstring>
#include <future>
#include <random>
#include <thread>

#include "engine/stream_task.h"
#include "storage/pool.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"
#include "tests/support/mix.h"
#include "tests/support/thread_gpu.h"

namespace plait {
namespace {

/// Scribbles on what is released, and keeps it mapped, so that a fault shows as a wrong result.
class Segments final : public MemorySource {
 public:
  std::byte* Acquire(int64_t bytes) override {
    return segments_.emplace_back(new std::byte[bytes]).get();
  }
  void Release(std::byte* segment, int64_t bytes) override { std::memset(segment, 0xee, bytes); }

 private:
  std::vector<std::unique_ptr<std::byte[]>> segments_;
};

/// Runs a program whose every step follows from the seed, and notes what each step saw.
class Machine {
 public:
  enum Flaw { kNone, kHidesUsesFromPool };

  Machine(Rig::Setup setup, uint64_t seed, Flaw flaw = kNone)
      : random_(seed), flaw_(flaw), rig_(setup, {/*tasks=*/128, /*bytes=*/1 << 20}) {}

  std::vector<uint64_t> Run() {
    cells_.resize(4 << Below(3));
    for (auto& cell : cells_) Step(0, {}, cell = NewCell());
    for (size_t index = 1; index < seen_.size(); ++index) {
      Cells in(Below(3));
      for (auto& cell : in) cell = cells_[Below(cells_.size())];
      auto& out = cells_[Below(cells_.size())];
      Below(4) == 0 ? Step(0, {}, out = NewCell()) : Step(index, in, out);
      if (Below(500) == 0) pool_.ReleaseCache();
    }
    for (const auto& cell : std::exchange(cells_, {})) result_.push_back(Look(*cell));
    rig_.engine().Drain();
    pool_.ReleaseCache();
    result_.insert(result_.end(), seen_.begin() + 1, seen_.end());
    return result_;
  }

 private:
  struct Cell {
    Cell(Engine& engine, Buffer buffer) : engine(engine), buffer(std::move(buffer)) {}
    ~Cell() { engine.DeleteVar(var); }

    // One at each end, so that blocks which overlap in part are found too.
    std::array<uint64_t*, 2> words() const {
      auto* first = reinterpret_cast<uint64_t*>(buffer.data());
      return {first, first + buffer.size() / sizeof(uint64_t) - 1};
    }

    Engine& engine;
    const Var var = engine.NewVar();
    const Buffer buffer;
  };
  using Cells = std::vector<std::shared_ptr<Cell>>;

  size_t Below(size_t n) { return random_() % n; }

  std::shared_ptr<Cell> NewCell() {
    const int64_t bytes = Below(2) == 0 ? 256 << Below(2) : (256 << 10) * (1 + Below(4));
    return std::make_shared<Cell>(rig_.engine(), pool_.TryAllocate(bytes));
  }

  void Step(size_t index, Cells in, const std::shared_ptr<Cell>& out) {
    std::vector<Var> reads;
    std::vector<uint64_t*> inputs;
    for (const auto& cell : in) {
      reads.push_back(cell->var);
      for (uint64_t* word : cell->words()) inputs.push_back(word);
    }
    // As real kernels do, this has addresses alone, and keeps no memory from being freed.
    const auto work = [this, index, inputs, outputs = out->words()] {
      uint64_t digest = index;
      for (const uint64_t* word : inputs) digest = Mix(digest, *word);
      for (uint64_t* word : outputs) *word = digest;
      if (index > 0) seen_[index] = digest;
    };
    // Step 0 gives a new cell its first value. Only a stream can await the block's earlier holder.
    const bool fails = Below(300) == 0 && index > 0;
    const bool on_host = Below(6) == 0 && index > 0;
    in.push_back(out);

    TaskOptions options;
    options.cheap = Below(2) == 0;
    if (on_host) return rig_.engine().Push([work, in] { work(); }, reads, {out->var}, options);
    options.device = {Device::kGpu, Below(8) == 0 ? 1 : 0};
    const auto issue = [this, work, in, fails, index](Timeline& timeline) {
      for (const auto& cell : in) {
        if (flaw_ != kHidesUsesFromPool) cell->buffer.UseOn(timeline);
      }
      if (fails) Fail(index);
      thread_gpu::Launch(timeline.stream(), work);
    };
    const auto kind = Below(5) == 0 ? static_cast<StreamWork>(Below(3)) : StreamWork::kKernel;
    PushToStream(rig_.engine(), kind, issue, reads, {out->var}, options);
  }

  uint64_t Look(const Cell& cell) {
    uint64_t value = 0;
    try {
      rig_.engine().Run([&] { value = *cell.words()[0]; }, {cell.var}, {});
    } catch (const Error& error) {
      value = std::stoull(error.what());
    }
    return value;
  }

  std::mt19937_64 random_;
  const Flaw flaw_;
  const Rig rig_;
  Pool pool_{std::make_unique<Segments>()};
  Cells cells_;
  std::vector<uint64_t> seen_ = std::vector<uint64_t>(1500);
  std::vector<uint64_t> result_;
};

std::vector<uint64_t> Expected(uint64_t seed) { return Machine({Rig::kSerial}, seed).Run(); }

class StreamOrder : public testing::TestWithParam<Rig::Setup> {
 protected:
  static void SetUpTestSuite() { thread_gpu::Install(); }
};

INSTANTIATE_TEST_SUITE_P(Workers, StreamOrder, testing::ValuesIn(Rig::Threaded({1, 4})));

TEST_P(StreamOrder, RandomProgramsMatchTheSerialEngine) {
  const uint64_t first = (GetParam().pool * 100 + GetParam().threads) << 16;
  for (uint64_t seed = first; seed < first + 6; ++seed) {
    ASSERT_EQ(Machine(GetParam(), seed).Run(), Expected(seed)) << "seed " << seed;
  }
}

TEST_F(StreamOrder, ABlockIsReusedWhileItsLastKernelIsYetToRun) {
  Timeline first({Device::kGpu, 0}), second({Device::kGpu, 0});
  Pool pool(std::make_unique<Segments>());
  std::promise<void> go;
  std::byte* data = nullptr;
  {
    const Buffer buffer = pool.TryAllocate(1 << 20);
    buffer.UseOn(first);
    data = buffer.data();
    thread_gpu::Launch(first.stream(),
                       [&] { go.get_future().wait(), data[1 << 19] = std::byte{1}; });
    first.Record();
  }
  const Buffer lower_half = pool.TryAllocate(1 << 19), upper_half = pool.TryAllocate(1 << 19);
  EXPECT_EQ(upper_half.data(), data + (1 << 19));
  upper_half.UseOn(second);
  thread_gpu::Launch(second.stream(), [&] { data[1 << 19] = std::byte{2}; });
  const Mark end = second.Record();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  go.set_value();
  end.Wait();
  Mark{&first, 1}.Wait();
  EXPECT_EQ(data[1 << 19], std::byte{2});
}

TEST_F(StreamOrder, ACopyIsGivenABlockThatNoKernelIsWorkingOn) {
  Timeline timeline({Device::kGpu, 0});
  for (const int64_t bytes : {1 << 10, 2 << 20}) {
    Pool pool(std::make_unique<Segments>());
    Buffer dropped = pool.TryAllocate(bytes);
    const std::byte* busy = dropped.data();
    dropped.UseOn(timeline);
    timeline.Record();  // Nobody polls, so it seems to run on.
    dropped = {};
    const Buffer quiet = pool.TryAllocate(bytes, Reuse::kPreferablyQuiet);
    EXPECT_NE(quiet.data(), busy);
    EXPECT_EQ(pool.TryAllocate(bytes).data(), busy);
  }
}

// These plant the faults that the programs are there to find, and so are races.
#ifndef __SANITIZE_THREAD__

bool SomeProgramGoesWrong(Machine::Flaw flaw) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    if (Machine({Rig::kPlain, 2}, seed, flaw).Run() != Expected(seed)) return true;
  }
  return false;
}

TEST_F(StreamOrder, ADroppedEventWaitIsFound) {
  const thread_gpu::DropAwaits dropping(/*one_in=*/50);
  EXPECT_TRUE(SomeProgramGoesWrong(Machine::kNone));
}

TEST_F(StreamOrder, ABlockThatIsReusedEarlyIsFound) {
  EXPECT_TRUE(SomeProgramGoesWrong(Machine::kHidesUsesFromPool));
}

#endif

}  // namespace
}  // namespace plait
