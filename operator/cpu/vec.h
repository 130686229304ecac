// A vector of floats or doubles that reads like a number. See `simd.h` for how to include it.
//
// Highway's maths is right only inside stated ranges, and its minimum and maximum drop NaN. The
// functions here are right everywhere.

// This guard opens once for each target.
#if defined(PLAIT_OPERATOR_CPU_VEC_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPERATOR_CPU_VEC_H
#undef PLAIT_OPERATOR_CPU_VEC_H
#else
#define PLAIT_OPERATOR_CPU_VEC_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "operator/scalar_math.h"

/// Unrolls the loop that follows, so that the small arrays it indexes can live in registers.
#define PLAIT_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using op::Abs, op::Divide, op::Max, op::Min, op::Mod, op::Pow, op::Select;

// Part of a vector moves as a half, a quarter and so on. Masked moves may touch the page beyond.

/// Reads `count` items, fewer than there are lanes. The other lanes hold zero.
template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> LoadFewer(Tag tag, [[maybe_unused]] const T* from,
                                  [[maybe_unused]] int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2; kHalf > 0) {
    const hn::Half<Tag> half;
    const auto rest = LoadFewer(half, from + (count & kHalf), count & (kHalf - 1));
    return (count & kHalf) != 0 ? hn::Combine(tag, rest, hn::LoadU(half, from))
                                : hn::ZeroExtendVector(tag, rest);
  }
#endif
  return hn::Zero(tag);
}

template <typename Tag, typename T>
HWY_INLINE void StoreFewer(Tag, [[maybe_unused]] hn::Vec<Tag> lanes, [[maybe_unused]] T* to,
                           [[maybe_unused]] int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2; kHalf > 0) {
    const hn::Half<Tag> half;
    auto rest = hn::LowerHalf(half, lanes);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, lanes);
    }
    StoreFewer(half, rest, to + (count & kHalf), count & (kHalf - 1));
  }
#endif
}

template <typename T>
struct Vec {
  using Tag = hn::ScalableTag<T>;
  using Mask = hn::Mask<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  Vec() = default;
  HWY_INLINE Vec(hn::Vec<Tag> lanes) : raw(lanes) {}
  HWY_INLINE Vec(T value) : raw(hn::Set(Tag(), value)) {}

  /// Reads `count` items, at any alignment. The other lanes hold zero.
  HWY_INLINE static Vec Load(const T* from, int64_t count = kLanes) {
    if (HWY_LIKELY(count == kLanes)) return hn::LoadU(Tag(), from);
    return LoadFewer(Tag(), from, count);
  }
  /// The same, but they hold `filler`.
  HWY_INLINE static Vec Load(const T* from, int64_t count, T filler) {
    if (HWY_LIKELY(count == kLanes)) return hn::LoadU(Tag(), from);
    return hn::IfThenElse(hn::FirstN(Tag(), count), LoadFewer(Tag(), from, count),
                          hn::Set(Tag(), filler));
  }

  /// Writes the first `count` lanes, at any alignment.
  HWY_INLINE void Store(T* to, int64_t count = kLanes) const {
    if (HWY_LIKELY(count == kLanes)) return hn::StoreU(raw, Tag(), to);
    StoreFewer(Tag(), raw, to, count);
  }

  HWY_INLINE Vec operator-() const { return hn::Neg(raw); }
  HWY_INLINE Vec operator+(Vec b) const { return hn::Add(raw, b.raw); }
  HWY_INLINE Vec operator-(Vec b) const { return hn::Sub(raw, b.raw); }
  HWY_INLINE Vec operator*(Vec b) const { return hn::Mul(raw, b.raw); }
  HWY_INLINE Vec operator/(Vec b) const { return hn::Div(raw, b.raw); }
  HWY_INLINE Vec& operator+=(Vec b) { return *this = *this + b; }
  HWY_INLINE Mask operator==(Vec b) const { return hn::Eq(raw, b.raw); }
  HWY_INLINE Mask operator!=(Vec b) const { return hn::Not(*this == b); }
  HWY_INLINE Mask operator<(Vec b) const { return hn::Lt(raw, b.raw); }
  HWY_INLINE Mask operator>(Vec b) const { return hn::Gt(raw, b.raw); }
  HWY_INLINE Mask operator<=(Vec b) const { return hn::Le(raw, b.raw); }
  HWY_INLINE Mask operator>=(Vec b) const { return hn::Ge(raw, b.raw); }

  hn::Vec<Tag> raw;
};

/// Calls `body(i, count)` for each vector's worth of [0, n). Only the last has fewer than all
/// lanes, and `count` is a constant for the others once `body` is inlined.
template <typename T, typename Body>
[[gnu::flatten]] inline void ForEachVector(int64_t n, Body body) {
  int64_t i = 0;
  for (; i + Vec<T>::kLanes <= n; i += Vec<T>::kLanes) body(i, Vec<T>::kLanes);
  if (i < n) body(i, n - i);
}

template <typename T>
HWY_INLINE Vec<T> Select(typename Vec<T>::Mask condition, Vec<T> yes, Vec<T> no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}

template <typename T>
HWY_INLINE bool All(typename Vec<T>::Mask mask) {
  return hn::AllTrue(typename Vec<T>::Tag(), mask);
}

/// a * b + c, rounded once where the processor can.
template <typename T>
HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}

template <typename T>
HWY_INLINE Vec<T> Max(Vec<T> a, Vec<T> b) {
  return Select(hn::Or(a > b, a != a), a, b);
}

template <typename T>
HWY_INLINE Vec<T> Min(Vec<T> a, Vec<T> b) {
  return Select(hn::Or(a < b, a != a), a, b);
}

template <typename T>
HWY_INLINE Vec<T> Abs(Vec<T> x) {
  return hn::Abs(x.raw);
}

template <typename T>
HWY_INLINE Vec<T> Divide(Vec<T> a, Vec<T> b) {
  return a / b;
}

template <typename T>
HWY_INLINE Vec<T> Floor(Vec<T> x) {
  return hn::Floor(x.raw);
}

template <typename T>
HWY_INLINE Vec<T> Sqrt(Vec<T> x) {
  return hn::Sqrt(x.raw);
}

HWY_INLINE Vec<double> Exp(Vec<double> x) {
  using V = Vec<double>;
  const V overflows(710);
  return Select(x == x, V(hn::Exp(V::Tag(), hn::Min(x.raw, overflows.raw))), x);
}

/// The bits of 2^n, for an n whose eighths, with the bias of an exponent, are the last 11 of
/// `bits`.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> PowerOfEighths(Tag tag, hn::Vec<Tag> bits) {
  // Shifted into place, j eighths would stand for 1 + j / 8. This is how far 2^(j / 8) is from
  // that, in a float's last place. The table fills the widest vector.
  static constexpr int32_t kBends[16] = {0,       -289342, -509968, -655657,
                                         -719629, -694486, -572163, -343865};
  const auto straight = hn::ShiftLeft<20>(bits);
  const auto j = hn::And(bits, hn::Set(tag, 7));
  if constexpr (hn::MaxLanes(Tag()) >= 8) {
    return hn::Add(straight,
                   hn::TableLookupLanes(hn::LoadU(tag, kBends), hn::IndicesFromVec(tag, j)));
  } else {
    return hn::Add(straight, hn::GatherIndex(tag, kBends, j));
  }
}

/// 2^n exp(r), with n the nearest eighth to x / log 2, and a cubic fitted for the small rest r. It
/// is within 1.2 units in the last place, and a lane's result does not depend on its neighbours.
HWY_INLINE Vec<float> Exp(Vec<float> x) {
  using V = Vec<float>;
  const hn::RebindToSigned<V::Tag> ints;
  // Adding this rounds to eighths, and leaves n plus the bias of an exponent in the last bits.
  const V shifter = 0x1.8p20F + 127;
  const V shifted = MulAdd(x, V(1.44269504F), shifter);
  const V n = shifted - shifter;
  // log 2 comes in two parts, and n times the first is exact.
  const V r = MulAdd(n, V(-3.19461849e-5F), MulAdd(n, V(-0x1.62ep-1F), x));
  const V rise = MulAdd(MulAdd(V(0.166668594F), r, V(0.500064731F)), r * r, r);  // exp(r) - 1
  const auto bits = PowerOfEighths(ints, hn::BitCast(ints, shifted.raw));
  // In this range no term that counts is subnormal, so both ways round alike.
  if (HWY_LIKELY(All<float>(Abs(x) < 64))) {
    const V power = hn::BitCast(V::Tag(), bits);
    return MulAdd(rise, power, power);
  }

  // 2^n comes in two factors, so that the result may overflow or be subnormal.
  const V::Mask is_negative = x < 0;
  const V outer = Select(is_negative, V(0x1p-32F), V(0x1p32F));
  const auto moved = hn::Sub(hn::BitCast(ints, outer.raw), hn::BitCast(ints, V(1).raw));
  const V inner = hn::BitCast(V::Tag(), hn::Sub(bits, moved));
  const V limit = hn::IfThenZeroElse(is_negative, (x + std::numeric_limits<float>::infinity()).raw);
  return Select(Abs(x) < 104, MulAdd(rise, inner, inner), limit) * outer;
}

template <typename T>
HWY_INLINE Vec<T> Log(Vec<T> x) {
  using Limits = std::numeric_limits<T>;
  const Vec<T> infinity(Limits::infinity());
  const Vec<T> positive = Select(x == infinity, x, Vec<T>(hn::Log(typename Vec<T>::Tag(), x.raw)));
  return Select(x > T(0), positive, Select(x == T(0), -infinity, Vec<T>(Limits::quiet_NaN())));
}

/// log(1 + x). Scaling by x / ((1 + x) - 1) restores the digits that the sum rounds away.
template <typename T>
HWY_INLINE Vec<T> Log1p(Vec<T> x) {
  const Vec<T> sum = x + T(1);
  const Vec<T> kept = sum - T(1);
  return Select(kept == T(0), x, Log(sum) * Select(kept == x, Vec<T>(1), x / kept));
}

HWY_INLINE Vec<double> Tanh(Vec<double> x) {
  return Select(x == x, Vec<double>(hn::Tanh(Vec<double>::Tag(), x.raw)), x);
}

/// x P(x^2) / Q(x^2), fitted for the least relative error up to 9, beyond which the result rounds
/// to 1. It is within 4e-7, at a quarter of the cost of going through the exponential.
HWY_INLINE Vec<float> Tanh(Vec<float> x) {
  using V = Vec<float>;
  const V square = x * x;
  const auto polynomial = [&](V c1, V c2, V c3, V c4) HWY_ATTR {
    return MulAdd(MulAdd(MulAdd(MulAdd(c4, square, c3), square, c2), square, c1), square, V(1));
  };
  const V ratio = x * polynomial(0.133826867F, 3.4974576e-3F, 2.06358218e-5F, 1.33842892e-8F) /
                  polynomial(0.467160076F, 2.58843601e-2F, 3.28851718e-4F, 7.79024845e-7F);
  return Select(hn::Or(square > 81, Abs(ratio) > 1), V(hn::CopySign(V(1).raw, x.raw)), ratio);
}

/// Applies a function of plain numbers that has no vector form.
template <typename T>
HWY_INLINE Vec<T> PerLane(T (*function)(T, T), Vec<T> a, Vec<T> b) {
  T left[Vec<T>::kLanes];
  T right[Vec<T>::kLanes];
  a.Store(left);
  b.Store(right);
  for (int64_t i = 0; i < Vec<T>::kLanes; ++i) left[i] = function(left[i], right[i]);
  return Vec<T>::Load(left);
}

template <typename T>
HWY_INLINE Vec<T> Mod(Vec<T> a, Vec<T> b) {
  return PerLane(op::Mod<T>, a, b);
}

template <typename T>
HWY_INLINE Vec<T> Pow(Vec<T> a, Vec<T> b) {
  return PerLane(op::Pow<T>, a, b);
}

template <typename T>
HWY_INLINE T SumOfLanes(Vec<T> x) {
  return hn::GetLane(hn::SumOfLanes(typename Vec<T>::Tag(), x.raw));
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
