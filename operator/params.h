#pragma once

// Typed operator parameters, on dmlc-core.
//
//   struct RepeatParams : dmlc::Parameter<RepeatParams> {
//     int repeats;
//     std::optional<int64_t> axis;
//     PLAIT_PARAMS(RepeatParams) {
//       DMLC_DECLARE_FIELD(repeats).set_lower_bound(1).describe("Copies of each element.");
//       DMLC_DECLARE_FIELD(axis).set_default(std::nullopt).describe("The axis to grow.");
//     }
//   };
//
// Fields may be bool, int (with `add_enum` for a choice of words), int64_t, double, std::string,
// Ints, DType and Scalar, or a std::optional of any of those but int. dmlc-core's reading of a
// double can be off in the last digits: use Scalar where the exact value reaches the result.

#include <dmlc/parameter.h>

#include <optional>
#include <string>
#include <utility>

#include "operator/attr.h"

/// Opens the list of fields. Unlike dmlc-core's own macro, it needs no line outside the struct.
#define PLAIT_PARAMS(Params)                                                             \
  static ::dmlc::parameter::ParamManager* __MANAGER__() {                                \
    static auto* fields = new ::dmlc::parameter::ParamManagerSingleton<Params>(#Params); \
    return &fields->manager;                                                             \
  }                                                                                      \
  void __DECLARE__([[maybe_unused]] ::dmlc::parameter::ParamManagerSingleton<Params>* manager)

namespace plait {

struct NoParams : dmlc::Parameter<NoParams> {
  PLAIT_PARAMS(NoParams) {}
};

inline std::string TypeName(TypeTag<bool>) { return "boolean"; }
inline std::string TypeName(TypeTag<int64_t>) { return "int"; }
inline std::string TypeName(TypeTag<double>) { return "float"; }
inline std::string TypeName(TypeTag<Scalar>) { return "number"; }
inline std::string TypeName(TypeTag<Ints>) { return "tuple of int"; }
inline std::string TypeName(TypeTag<DType>) { return "dtype"; }
inline std::string TypeName(TypeTag<std::string>) { return "string"; }
template <typename T>
std::string TypeName(TypeTag<std::optional<T>>) {
  return TypeName(TypeTag<T>{}) + " or None";
}

/// Lets dmlc-core hold a field of any type that has `ParseAttr`, `FormatAttr` and `TypeName`.
template <typename T>
class AttrField : public dmlc::parameter::FieldAccessEntry {
 public:
  void Init(const std::string& key, void* params, T& field) {
    key_ = key;
    type_ = TypeName(TypeTag<T>{});
    offset_ = reinterpret_cast<char*>(&field) - static_cast<char*>(params);
  }
  AttrField& set_default(T value) {
    default_ = std::move(value);
    has_default_ = true;
    return *this;
  }
  AttrField& describe(const std::string& description) {
    description_ = description;
    return *this;
  }

  void SetDefault(void* params) const override {
    PLAIT_CHECK(has_default_, "it is required");
    Field(params) = default_;
  }
  void Set(void* params, const std::string& text) const override {
    PLAIT_CHECK(ParseAttr(text, Field(params)), "expected a value of type ", type_);
  }
  std::string GetStringValue(void* params) const override { return FormatAttr(Field(params)); }
  dmlc::ParamFieldInfo GetFieldInfo() const override {
    const std::string use = has_default_ ? "optional, default=" + FormatAttr(default_) : "required";
    return {key_, type_, type_ + ", " + use, description_};
  }

 private:
  void PrintDefaultValueString(std::ostream& out) const override { out << FormatAttr(default_); }
  T& Field(void* params) const { return *reinterpret_cast<T*>(GetRawPtr(params)); }

  T default_{};
};

}  // namespace plait

namespace dmlc::parameter {

template <>
class FieldEntry<plait::Ints> : public plait::AttrField<plait::Ints> {};
template <>
class FieldEntry<plait::DType> : public plait::AttrField<plait::DType> {};
template <>
class FieldEntry<plait::Scalar> : public plait::AttrField<plait::Scalar> {};
template <typename T>
class FieldEntry<std::optional<T>> : public plait::AttrField<std::optional<T>> {};

}  // namespace dmlc::parameter
