#pragma once

namespace plait {

/// How many threads may compute at once: `PLAIT_NUM_THREADS` if set, otherwise the least of the
/// affinity mask, the control group's CPU quota and `OMP_NUM_THREADS`.
int ThreadBudget();

}  // namespace plait
