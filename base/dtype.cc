#include "base/dtype.h"

#include <ostream>
#include <utility>
#include <vector>

namespace plait {
namespace {

constexpr std::pair<DType, std::string_view> kNames[] = {
    {DType::kFloat16, "float16"}, {DType::kBFloat16, "bfloat16"}, {DType::kFloat32, "float32"},
    {DType::kFloat64, "float64"}, {DType::kUint8, "uint8"},       {DType::kInt8, "int8"},
    {DType::kInt32, "int32"},     {DType::kInt64, "int64"},       {DType::kBool, "bool"},
};

}  // namespace

std::string_view Name(DType dtype) {
  for (const auto& [known, name] : kNames) {
    if (known == dtype) return name;
  }
  return "unknown";
}

std::optional<DType> DTypeFromName(std::string_view name) {
  for (const auto& [dtype, known] : kNames) {
    if (known == name) return dtype;
  }
  return std::nullopt;
}

std::optional<DType> DTypeFromCode(int64_t code) {
  for (const auto& [dtype, name] : kNames) {
    if (static_cast<int64_t>(dtype) == code) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << Name(dtype); }

std::ostream& operator<<(std::ostream& out, DTypeSet set) {
  std::vector<std::string_view> names;
  for (const auto& [dtype, name] : kNames) {
    if (Contains(set, dtype)) names.push_back(name);
  }
  return out << (names.size() > 1 ? "one of " : "") << StrJoin(names);
}

}  // namespace plait
