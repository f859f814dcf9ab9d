// The CPU back end, built once per instruction set.
#include "bfgs/step.h"
#include "common/workgroup_cpu.h"

namespace pirates::PIRATES_ISA {

bool bfgs_step(const bfgs::Step& step, int64_t batch, uintptr_t threads) {
  Runner{int(threads)}(batch, step);
  int64_t done = 0;
  while (done < batch && step.statuses[done].is_done) ++done;
  return done == batch;
}

}  // namespace pirates::PIRATES_ISA
