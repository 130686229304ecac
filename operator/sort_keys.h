#pragma once

#include <limits>

#include "base/dtype.h"

namespace plait::op {

/// Turns the bits of an element into an unsigned integer of the same width, such that smaller keys
/// sort first. Both zeros get one key, and so do all NaNs.
template <typename Bits>
class SortKeys {
 public:
  SortKeys(DType dtype, bool descending) : flipped_(descending ? kAll : 0) {
    Dispatch<kAllTypes>(dtype, [&](auto tag) {
      using T = PLAIT_TYPE(tag);
      if constexpr (std::is_integral_v<T>) {
        if (std::is_signed_v<T>) flipped_ ^= kSign;
      } else if constexpr (sizeof(T) == sizeof(Bits)) {
        infinity_ = BitCast<Bits>(Convert<T>(std::numeric_limits<float>::infinity()));
      }
    });
  }

  PLAIT_HOST_DEVICE Bits operator()(Bits bits) const {
    const Bits magnitude = bits & (kSign - 1);
    // All ones where the condition holds. Masks keep a loop of these free of branches.
    const auto negative = static_cast<Bits>(0 - (bits >> kSignPlace));
    const auto is_nan =
        static_cast<Bits>(0 - (static_cast<Bits>(infinity_ - magnitude) >> kSignPlace));
    const auto of_float = static_cast<Bits>((kSign + ((magnitude ^ negative) - negative)) | is_nan);
    return (infinity_ != 0 ? of_float : bits) ^ flipped_;
  }

 private:
  static constexpr int kSignPlace = 8 * sizeof(Bits) - 1;
  static constexpr Bits kSign = Bits{1} << kSignPlace;
  static constexpr Bits kAll = std::numeric_limits<Bits>::max();

  Bits flipped_;
  // 0 for integers.
  Bits infinity_ = 0;
};

}  // namespace plait::op
