#pragma once

// The standard draws that samplers turn into elements. Item i of a source depends on the call's key
// and on i alone.
//
// `Start(key, n)` gives the state from which `Item` makes the `kItems` items of group n. That is
// how a GPU draws. The CPU makes the same items with vectors, in `draws.cc`.

#include <cmath>
#include <cstdint>

#include "operator/random/philox.h"

namespace plait::op {

constexpr double kTwoPi = 6.283185307179586;

/// As many random numbers as one element wants, for samplers that reject some.
class RandomStream {
 public:
  PLAIT_HOST_DEVICE RandomStream(RandomKey key, int64_t element) : key_(key), element_(element) {}

  /// In (0, 1], so that it has a logarithm.
  PLAIT_HOST_DEVICE double Uniform() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    const PhiloxBlock block = RandomBlock(key_, element_);
    key_.seed += kSeedStep;
    spare_ = 1 - UnitUniform<double>(block.words + 2);
    return 1 - UnitUniform<double>(block.words);
  }

  PLAIT_HOST_DEVICE double Normal() {
    const double radius = std::sqrt(-2 * std::log(Uniform()));
    return radius * std::cos(kTwoPi * Uniform());
  }

 private:
  // The call and the element fill the counter, so each further block takes another of Philox's
  // keys, far from any seed that a person would choose next.
  static constexpr uint64_t kSeedStep = 0xd1342543de82ef95;

  RandomKey key_;
  int64_t element_;
  double spare_ = 0;
  bool has_spare_ = false;
};

struct Streams {
  static constexpr int kItems = 1;
  PLAIT_HOST_DEVICE static RandomStream Start(RandomKey key, int64_t n) { return {key, n}; }
  PLAIT_HOST_DEVICE static RandomStream Item(const RandomStream& stream, int) { return stream; }
};

struct FromOneBlock {
  PLAIT_HOST_DEVICE static PhiloxBlock Start(RandomKey key, int64_t n) {
    return RandomBlock(key, n);
  }
};

struct Words : FromOneBlock {
  static constexpr int kItems = 4;
  PLAIT_HOST_DEVICE static uint32_t Item(const PhiloxBlock& block, int i) { return block.words[i]; }
};

struct WholeBlocks : FromOneBlock {
  static constexpr int kItems = 1;
  PLAIT_HOST_DEVICE static const uint32_t* Item(const PhiloxBlock& block, int) {
    return block.words;
  }
};

/// Uniform in [0, 1).
template <typename Real>
struct Units : FromOneBlock {
  static constexpr int kItems = 4 / kWordsIn<Real>;
  PLAIT_HOST_DEVICE static Real Item(const PhiloxBlock& block, int i) {
    return UnitUniform<Real>(block.words + i * kWordsIn<Real>);
  }
};

/// The Box-Muller transform turns each neighbouring pair of uniform values into two normal ones.
template <typename Real>
struct Normals : FromOneBlock {
  static constexpr int kItems = Units<Real>::kItems;
  PLAIT_HOST_DEVICE static Real Item(const PhiloxBlock& block, int i) {
    const Real radius = std::sqrt(std::log(1 - Units<Real>::Item(block, i & ~1)) * -2);
    const Real angle = Units<Real>::Item(block, i | 1) * Real(kTwoPi);
    return radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle));
  }
};

}  // namespace plait::op
