// The sky's stages on CUDA blocks. `launch` starts one kernel, on a GPU or on the CPU shim.
#pragma once

#include "common/workgroup_cuda.cuh"
#include "observables/cuda_passes.cuh"
#include "sky/passes.h"

namespace pirates::cuda {

template <class Launch>
int64_t launch_sky(const sky::Plan& plan, const sky::Job& job, const Launch& launch) {
  return sky::run_job(
      plan, job, Runner<Launch>{launch},
      [&](const observables::Pass<float>& pass) { run_pass(*job.seen, pass, launch); },
      [&] { return Layout<float>(*job.seen, job.batch).size; });
}

}  // namespace pirates::cuda
