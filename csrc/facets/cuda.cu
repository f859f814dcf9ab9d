// The CUDA back end: launches on the caller's stream, and neither allocates nor synchronises.
#include "common/cuda_launch.cuh"
#include "facets/cuda_passes.cuh"

namespace pirates::cuda {

int64_t facets_scratch_bytes(const facets::Job& job, uintptr_t) {
  return facets::CudaLayout(job).bytes;
}

void facets_loss(const facets::Job& job, uintptr_t stream) {
  facets::run_job(job, Launch{reinterpret_cast<cudaStream_t>(stream)});
}

}  // namespace pirates::cuda
