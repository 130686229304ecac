#pragma once

#include <memory>
#include <vector>

#include "engine/factory.h"

namespace plait {

/// An engine with a pool of its own.
class Rig {
 public:
  enum Pool { kSerial, kPlain, kTbb };

  struct Setup {
    Pool pool;
    int threads = 1;

    friend std::ostream& operator<<(std::ostream& out, Setup setup) {
      if (setup.pool == kSerial) return out << "Serial";
      return out << (setup.pool == kPlain ? "Plain" : "Tbb") << setup.threads;
    }
  };

  /// Both pools at each size. The packaged TBB is not instrumented, so ThreadSanitizer does
  /// without it.
  static std::vector<Setup> Threaded(std::initializer_list<int> sizes) {
    std::vector<Setup> setups;
    for (const int threads : sizes) {
      setups.push_back({kPlain, threads});
#ifndef __SANITIZE_THREAD__
      setups.push_back({kTbb, threads});
#endif
    }
    return setups;
  }

  static std::unique_ptr<ThreadPool> MakePool(Setup setup) {
    if (setup.pool == kSerial) return nullptr;
    return setup.pool == kPlain ? MakePlainPool(setup.threads) : MakeTbbPool(setup.threads);
  }

  explicit Rig(Setup setup, PendingLimit limit = {})
      : pool_(MakePool(setup)),
        engine_(pool_ ? MakeThreadedEngine(pool_.get(), limit) : MakeSerialEngine()) {}

  Engine& engine() const { return *engine_; }

 private:
  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace plait
