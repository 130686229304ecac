#include "operator/cpu/elements.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "operator/cpu/conversions.h"
#include "operator/cpu/past_cache.h"

namespace plait::op {
namespace {

constexpr int64_t kCopyGrainBytes = int64_t{256} << 10;

template <typename T>
T Sum(T a, T b) {
  if constexpr (kIsHalf<T>) {
    return T(static_cast<float>(a) + static_cast<float>(b));
  } else {
    return static_cast<T>(a + b);
  }
}

template <typename From, typename To>
void ConvertRun(const From* from, To* to, int64_t count) {
  if constexpr (std::is_same_v<From, float> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    TruncateRun(from, to, count);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = Convert<To>(from[i]);
  }
}
using op::ConvertRun;

template <typename From, typename To>
void StoreRange(const From* from, To* to, int64_t count, Req req) {
  if (req == Req::kAdd) {
    for (int64_t i = 0; i < count; ++i) to[i] = Sum(to[i], Convert<To>(from[i]));
  } else {
    ConvertRun(from, to, count);
  }
}

}  // namespace

void Store(const Tensor& from, const Tensor& to, Req req) {
  if (req == Req::kNull) return;
  if (req == Req::kWrite && from.dtype == to.dtype) {
    if (from.address == to.address) return;
    const bool past_cache = GoesPastCache(to, {});
    return ParallelFor(to.nbytes(), kCopyGrainBytes, [&](int64_t first, int64_t last) {
      if (past_cache) {
        CopyPastCache(from.bytes() + first, to.bytes() + first, last - first);
        FinishStoresPastCache();
      } else {
        std::memcpy(to.bytes() + first, from.bytes() + first, last - first);
      }
    });
  }
  ParallelFor(to.size(), kGrain, [&](int64_t first, int64_t last) {
    Dispatch<kAllTypes>(from.dtype, [&](auto from_tag) {
      const auto* source = from.data<PLAIT_TYPE(from_tag)>() + first;
      Dispatch<kAllTypes>(to.dtype, [&](auto to_tag) {
        StoreRange(source, to.data<PLAIT_TYPE(to_tag)>() + first, last - first, req);
      });
    });
  });
}

void Fill(const Tensor& to, Scalar value) {
  Dispatch<kAllTypes>(to.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    ParallelFor(to.size(), kCopyGrainBytes / sizeof(T), [&](int64_t first, int64_t last) {
      std::fill(to.data<T>() + first, to.data<T>() + last, value.As<T>());
    });
  });
}

}  // namespace plait::op
