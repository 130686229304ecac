#include "operator/elementwise/formula_kernels.cuh"

namespace plait::op::formulas {
#include "operator/elementwise/formulas/logic.h"
}
