#include "operator/cpu/simd.h"

namespace plait::op {

const char* SimdTargetName() { return InstructionSetInUse().name; }

}  // namespace plait::op
