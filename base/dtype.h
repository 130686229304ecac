#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/half.h"

namespace plait {

/// Element types. The values are the codes that MXNet's files and C API use.
enum class DType : int8_t {
  kUnknown = -1,
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kUint8 = 3,
  kInt32 = 4,
  kInt8 = 5,
  kInt64 = 6,
  kBool = 7,
  kBFloat16 = 12,
};

std::string_view Name(DType dtype);
std::optional<DType> DTypeFromName(std::string_view name);
std::optional<DType> DTypeFromCode(int64_t code);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A set of element types.
enum DTypeSet : uint32_t {};

constexpr DTypeSet SetOf(std::initializer_list<DType> dtypes) {
  uint32_t bits = 0;
  for (const DType dtype : dtypes) bits |= 1U << static_cast<int>(dtype);
  return DTypeSet{bits};
}
constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) { return DTypeSet{uint32_t{a} | uint32_t{b}}; }
constexpr bool Contains(DTypeSet set, DType dtype) {
  return dtype != DType::kUnknown && (set & SetOf({dtype})) != 0;
}
std::ostream& operator<<(std::ostream& out, DTypeSet set);

constexpr DTypeSet kHalves = SetOf({DType::kFloat16, DType::kBFloat16});
/// The floats that the processor computes in.
constexpr DTypeSet kReals = SetOf({DType::kFloat32, DType::kFloat64});
constexpr DTypeSet kFloats = kReals | kHalves;
constexpr DTypeSet kIntegers = SetOf({DType::kUint8, DType::kInt8, DType::kInt32, DType::kInt64});
constexpr DTypeSet kNumbers = kFloats | kIntegers;
constexpr DTypeSet kAllTypes = kNumbers | SetOf({DType::kBool});

template <typename T>
struct TypeTag {
  using type = T;
};

/// The element type behind a tag that `Dispatch` passes: `using T = PLAIT_TYPE(tag);`.
#define PLAIT_TYPE(tag) typename decltype(tag)::type

/// Calls `body` with the `TypeTag` of `dtype`, instantiating it for the types in `kSet` alone.
template <DTypeSet kSet, typename Body>
constexpr decltype(auto) Dispatch(DType dtype, Body&& body) {
#define PLAIT_DISPATCH_CASE(code, T)                     \
  if constexpr (Contains(kSet, DType::code)) {           \
    if (dtype == DType::code) return body(TypeTag<T>{}); \
  }
  PLAIT_DISPATCH_CASE(kFloat32, float)
  PLAIT_DISPATCH_CASE(kFloat64, double)
  PLAIT_DISPATCH_CASE(kFloat16, Float16)
  PLAIT_DISPATCH_CASE(kBFloat16, BFloat16)
  PLAIT_DISPATCH_CASE(kUint8, uint8_t)
  PLAIT_DISPATCH_CASE(kInt8, int8_t)
  PLAIT_DISPATCH_CASE(kInt32, int32_t)
  PLAIT_DISPATCH_CASE(kInt64, int64_t)
  PLAIT_DISPATCH_CASE(kBool, bool)
#undef PLAIT_DISPATCH_CASE
  Fail("the dtype must be ", kSet, ", got ", dtype);
}

/// Calls `body` with the `TypeTag` of the unsigned integer of `width` bytes. A kernel that only
/// moves elements is then compiled four times, not once for each dtype.
template <typename Body>
void DispatchWidth(int64_t width, Body body) {
  if (width == 1) return body(TypeTag<uint8_t>{});
  if (width == 2) return body(TypeTag<uint16_t>{});
  if (width == 4) return body(TypeTag<uint32_t>{});
  body(TypeTag<uint64_t>{});
}

constexpr int64_t SizeOf(DType dtype) {
  return Dispatch<kAllTypes>(dtype, [](auto tag) -> int64_t { return sizeof(PLAIT_TYPE(tag)); });
}

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type that kernels compute in, for elements of type `T`.
template <typename T>
using Widened = std::conditional_t<kIsHalf<T>, float, T>;

/// Converts one element, with a defined result for every value. A float becomes an integer by
/// truncation and then wraps as an integer would; NaN becomes 0, and beyond int64 it saturates.
template <typename To, typename From>
PLAIT_HOST_DEVICE To Convert(From value) {
  if constexpr (kIsHalf<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr From kLimit = 0x1p63;
    if (value >= -kLimit && value < kLimit) return static_cast<To>(static_cast<int64_t>(value));
    if (value != value) return 0;
    return value > 0 ? std::numeric_limits<To>::max() : std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace plait
