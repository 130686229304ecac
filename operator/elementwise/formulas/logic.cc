#include "operator/cpu/simd.h"
#include "operator/elementwise/formula.h"

#define HWY_TARGET_INCLUDE "operator/elementwise/formulas/logic.cc"
#include <hwy/foreach_target.h>

#include "operator/elementwise/formula_loops.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE::formulas {
#include "operator/elementwise/formulas/logic.h"
}
HWY_AFTER_NAMESPACE();
