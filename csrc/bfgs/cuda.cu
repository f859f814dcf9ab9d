// The CUDA back end: launches on the caller's stream, and neither allocates nor synchronises.
#include "bfgs/step.h"
#include "common/cuda_launch.cuh"
#include "common/workgroup_cuda.cuh"

namespace pirates::cuda {

bool bfgs_step(const bfgs::Step& step, int64_t batch, uintptr_t stream) {
  Runner<Launch>{{reinterpret_cast<cudaStream_t>(stream)}}(batch, step);
  return false;
}

}  // namespace pirates::cuda
