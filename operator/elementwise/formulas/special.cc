// None of these has a vector form, so one instruction set is enough.

#include "operator/elementwise/formula_loops.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE::formulas {
#include "operator/elementwise/formulas/special.h"
}
HWY_AFTER_NAMESPACE();
