#pragma once

// How a dual source fills an array with random elements.
//
//   Sample(k, y, {rows, columns}, sampler_for)
//     Fills each row of `y` from `sampler_for(row)`, a `PLAIT_HOST_DEVICE` function that gives a
//     sampler. The array is not empty.
//
// A sampler names one of `operator/random/sources.h` as its `Source`, and makes an element from one
// item of it.

#include "operator/for_each.h"

#ifdef PLAIT_GPU_SIDE
#include "operator/random/draws.cuh"
#else
#include "operator/random/draws.h"
#endif
