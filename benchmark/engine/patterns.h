#pragma once

// The task graphs that every system runs.

#include <array>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

constexpr int kVariables = 64;
constexpr int kMostReads = 3;

/// A task that reads some variables and overwrites another.
struct Step {
  uint8_t write;
  uint8_t num_reads;
  std::array<uint8_t, kMostReads> reads;
};

/// Steps that repeat for as long as a run needs.
class Pattern {
 public:
  explicit Pattern(const std::string& name) {
    if (name == "chain") {
      Add(0);
    } else if (name == "two-chains") {
      for (int i = 0; i < 2; ++i) Add(i);
    } else if (name == "fan-out") {
      Add(0);
      for (int i = 1; i < kVariables; ++i) Add(i, 0);
    } else if (name == "readers") {
      Add(0);
      for (int i = 0; i < 10'000; ++i) Add(1 + i % (kVariables - 1), 0);
    } else if (name == "stencil") {
      AddStencil();
    } else if (name == "random") {
      AddRandom();
    } else {
      throw std::invalid_argument("there is no pattern named " + name);
    }
  }

  template <typename Visit>
  void ForEach(int64_t tasks, Visit visit) const {
    for (auto step = steps_.begin(); tasks > 0; --tasks) {
      visit(*step);
      if (++step == steps_.end()) step = steps_.begin();
    }
  }

 private:
  template <typename... Reads>
  void Add(int write, Reads... reads) {
    steps_.push_back({uint8_t(write), sizeof...(reads), {uint8_t(reads)...}});
  }

  // Two rings take turns: each cell of one is made from three neighbours in the other.
  void AddStencil() {
    constexpr int kWidth = kVariables / 2;
    for (const int from : {0, kWidth}) {
      for (int i = 0; i < kWidth; ++i) {
        Add(kWidth - from + i, from + (i + kWidth - 1) % kWidth, from + i, from + (i + 1) % kWidth);
      }
    }
  }

  void AddRandom() {
    std::mt19937 random(0);
    while (steps_.size() < 4096) {
      const int write = random() % kVariables;
      const int a = random() % kVariables;
      const int b = random() % kVariables;
      if (write != a && write != b && a != b) Add(write, a, b);
    }
  }

  std::vector<Step> steps_;
};

}  // namespace bench
