// The CPU back end, built once per instruction set.
#include "common/workgroup_cpu.h"
#include "observables/backends.h"
#include "sky/passes.h"

namespace pirates::PIRATES_ISA {

int64_t run_sky(const sky::Plan& plan, const sky::Job& job, uintptr_t context) {
  const int threads = context;
  return sky::run_job(
      plan, job, Runner{threads},
      [&](const observables::Pass<float>& pass) {
        Observables<float>::run(*job.seen, pass, threads);
      },
      [&] { return Observables<float>::scratch_size(*job.seen, job.batch, threads); });
}

}  // namespace pirates::PIRATES_ISA
