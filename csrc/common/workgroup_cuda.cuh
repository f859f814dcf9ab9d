// CUDA's side of workgroup.h: a block for each task. No sum uses atomics, so results repeat.
#pragma once

#include "common/cuda_block.cuh"
#include "common/cuda_product.cuh"
#include "common/workgroup.h"

namespace pirates::cuda {

struct Workgroup {
  Square<float> (&room)[2];  // shared

  template <class Body>
  __device__ void each(int rows, int columns, const Body& body) const {
    for (int k = threadIdx.x; k < rows * columns; k += kBlock) body(k / columns, k % columns);
    wait();
  }

  template <class Body>
  __device__ Sums sums(int rows, int columns, const Body& body) const {
    Sums own{0};
    for (int k = threadIdx.x; k < rows * columns; k += kBlock) {
      const Sums term = body(k / columns, k % columns);
      own.first += term.first, own.second += term.second, own.third += term.third;
    }
    return {block_sum(own.first), block_sum(own.second), block_sum(own.third)};
  }

  __device__ void product(const MatrixProduct& p, int rows, int columns) const {
    for (int top = 0; top < rows; top += kSide) {
      for (int left = 0; left < columns; left += kSide) {
        float sums[kOwnRows] = {};
        add_product(
            room, rows - top, columns - left, 0, p.depth,
            [&](int row, int k) { return p.a[(top + row) * p.a_row + k * p.a_column]; },
            [&](int k, int column) { return p.b[k * p.b_row + left + column]; }, sums);
        deliver(sums, rows - top, columns - left, [&](int row, int column, float sum) {
          float& entry = p.c[(top + row) * p.c_row + left + column];
          entry = p.add ? entry + sum : sum;
        });
      }
    }
    wait();
  }

  __device__ void wait() const { __syncthreads(); }
};

template <class Stage>
__global__ void __launch_bounds__(kBlock, 1) run_stage(PIRATES_GRID_CONSTANT const Stage stage) {
  __shared__ Square<float> room[2];
  stage(Workgroup{room}, blockIdx.x, blockIdx.x);
}

// `launch` starts a kernel, on a GPU or on the CPU shim.
template <class Launch>
struct Runner {
  Launch launch;

  int64_t slots(int64_t tasks) const { return tasks; }

  template <class Stage>
  void operator()(int64_t tasks, const Stage& stage) const {
    launch(run_stage<Stage>, tasks, stage);
  }
};

}  // namespace pirates::cuda
