#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace plait::io {

/// Random numbers that follow from a few integers alone, on any machine: SplitMix64, by Steele, Lea
/// and Flood.
class Draws {
 public:
  explicit Draws(std::initializer_list<int64_t> key) {
    for (const int64_t word : key) state_ = Bits() ^ static_cast<uint64_t>(word);
  }

  uint64_t Bits() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  bool Coin() { return Bits() >> 63 != 0; }
  /// From `least` to `most`, both included.
  int64_t Integer(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(Bits() % static_cast<uint64_t>(most - least + 1));
  }
  double Uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(Bits() >> 11) * 0x1p-53;
  }
  double Within(double bound) { return Uniform(-bound, bound); }
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform(0, 1)));
    return radius * std::cos(Within(M_PI));
  }

 private:
  uint64_t state_ = 0;
};

}  // namespace plait::io
