#pragma once

// A field of an operator's parameters that holds a tuple of real numbers, such as `(0.1, 0.2)`.

#include <string>
#include <string_view>

#include "base/small_vector.h"
#include "operator/params.h"

namespace plait {

using Reals = SmallVector<double, 4>;

/// Takes round or square brackets, or none.
bool ParseAttr(std::string_view text, Reals& value);
std::string FormatAttr(const Reals& value);
inline std::string TypeName(TypeTag<Reals>) { return "tuple of float"; }

}  // namespace plait

template <>
class dmlc::parameter::FieldEntry<plait::Reals> : public plait::AttrField<plait::Reals> {};
