// Runs unmodified CUDA kernels on the CPU: one std::thread for each thread of a block, and one
// block after another. The thread sanitiser then sees a missing barrier as a race.
#pragma once

#include <barrier>
#include <cstdint>
#include <thread>
#include <vector>

#define PIRATES_CUDA_SHIM
#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static

struct ShimIndex {
  unsigned x;
};

inline thread_local ShimIndex threadIdx, blockIdx;
inline thread_local std::barrier<>* block_barrier;

inline void __syncthreads() { block_barrier->arrive_and_wait(); }
inline float __fdividef(float a, float b) { return a * (1 / b); }

namespace pirates::cuda {
inline std::vector<char> shared_memory;
inline void* dynamic_shared() { return shared_memory.data(); }
}  // namespace pirates::cuda

struct ShimLaunch {
  unsigned block_size;
  int shared_bytes = 0;

  ShimLaunch sharing(int bytes) const { return {block_size, bytes}; }

  template <class Kernel, class... Arguments>
  void operator()(Kernel kernel, int64_t blocks, Arguments... arguments) const {
    pirates::cuda::shared_memory = std::vector<char>(shared_bytes, -1);  // NaN, until written
    std::barrier<> within(block_size), between(block_size);
    std::vector<std::jthread> threads;
    for (unsigned thread = 0; thread < block_size; ++thread) {
      threads.emplace_back([&, thread] {
        threadIdx.x = thread;
        block_barrier = &within;
        for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
          kernel(arguments...);
          between.arrive_and_wait();
        }
      });
    }
  }
};
