#pragma once

// Loops whose body is written once, for the CPU and the GPU.
//
// A source named *.dual.cc is compiled twice: into the core library, where these loops run on the
// CPU's threads, and by nvcc into the GPU back end, where they launch kernels. Its registrations
// end in `.Dual(kernel)`. Only such a source may include this header.

#include <cstdint>

#include "operator/by_type.h"
#include "operator/registry.h"

#ifdef PLAIT_GPU_SIDE
#include "operator/cuda/for_each.cuh"
#else
#include "operator/cpu/for_each.h"
#endif

// Each side defines:
//
//   PLAIT_BODY
//     Opens a loop's body: `PLAIT_BODY(int64_t i) { y[i] = x[i]; }`. It captures by value, and may
//     use only numbers, pointers to elements, plain structs and `PLAIT_HOST_DEVICE` functions.
//     nvcc allows no body inside a generic lambda, or in a function whose return type is deduced.
//
//   ForEach(k, count, body, work = 1)
//     `body(i)` for each i below `count`, in any order. `work` is about how many elements one call
//     touches, and decides how the CPU's threads share the calls.
//
//   ForEach(k, {rows, columns}, body, work = 1)
//     `body(row, column)` for each pair. On the CPU the columns are an inner loop, which the
//     compiler can vectorise, and from which it can lift what depends on the row alone.
//
//   Scatter(k, {rows, columns}, body, work = 1) and AddTo(sum, term)
//     The same, for a body whose calls add to the same places with `AddTo`. Two rows must have no
//     place in common. The CPU runs each row in order on one thread, so its sums have the same bits
//     at every thread count. A GPU adds atomically, in no fixed order, and only 32 and 64 bits.
