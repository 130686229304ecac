#pragma once

#include "python/bindings/bindings.h"

namespace plait::python {

void BindGroups(py::module_& module);

}  // namespace plait::python
