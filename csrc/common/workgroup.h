// For kernels that are written once, as stages of independent tasks.
//
// A stage is a functor of (group, task, slot), where `slot` numbers the scratch memory that is its
// own. The group is one CPU thread's vector lanes, or one CUDA block. All of it runs the same code,
// and shares out these calls, each of which has finished for all when it returns:
//
//   each(rows, columns, body)    calls body(row, column)
//   sums(rows, columns, body)    adds up the Sums that body(row, column) returns
//   product(p, rows, columns)    a matrix product; rows of b and c have room for whole vectors
//   wait()                       nothing
//
// A runner is called with (tasks, stage), and `slots(tasks)` says how much scratch that takes.
#pragma once

#include <cstdint>

#include "common/host_device.h"

#ifdef __CUDACC__
#define PIRATES_GROUP __device__ __forceinline__
#else
#define PIRATES_GROUP inline
#endif

namespace pirates {

struct Sums {
  float first, second = 0, third = 0;
};

// c = a b, or c += a b. Rows of b and c are contiguous; a has any strides.
struct MatrixProduct {
  const float* a;
  int64_t a_row, a_column;
  const float* b;
  int64_t b_row;
  float* c;
  int64_t c_row;
  int depth;
  bool add = false;
};

}  // namespace pirates
