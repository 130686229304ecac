#pragma once

// A field of an operator's parameters that holds a tuple of booleans, such as `(True, False)`.

#include <string>
#include <string_view>

#include "base/small_vector.h"
#include "operator/params.h"

namespace plait {

using Booleans = SmallVector<bool, 8>;

bool ParseAttr(std::string_view text, Booleans& value);
std::string FormatAttr(const Booleans& value);
inline std::string TypeName(TypeTag<Booleans>) { return "tuple of boolean"; }

}  // namespace plait

template <>
class dmlc::parameter::FieldEntry<plait::Booleans> : public plait::AttrField<plait::Booleans> {};
