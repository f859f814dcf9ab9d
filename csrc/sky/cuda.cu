// The CUDA back end: launches on the caller's stream, and neither allocates nor synchronises.
#include "common/cuda_launch.cuh"
#include "sky/cuda_passes.cuh"

namespace pirates::cuda {

int64_t run_sky(const sky::Plan& plan, const sky::Job& job, uintptr_t stream) {
  return launch_sky(plan, job, Launch{reinterpret_cast<cudaStream_t>(stream)});
}

}  // namespace pirates::cuda
