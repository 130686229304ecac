#pragma once

/// Unrolls a loop of a few fixed turns, so that the small arrays it indexes can live in registers.
#ifdef __CUDACC__
#define PLAIT_DUAL_UNROLL _Pragma("unroll")
#else
#define PLAIT_DUAL_UNROLL _Pragma("GCC unroll 16")
#endif
