// The entry points of each back end. Callers own all memory; `scratch_size` counts elements.
#pragma once

#include "observables/plan.h"

#define PIRATES_OBSERVABLES_BACKEND(name, Context)                      \
  namespace pirates::name {                                             \
  template <class T>                                                    \
  struct Observables {                                                  \
    using Plan = observables::Plan<T>;                                  \
    static int64_t scratch_size(const Plan&, int64_t batch, Context);   \
    static void run(const Plan&, const observables::Pass<T>&, Context); \
  };                                                                    \
  }

// The context is the number of threads on the CPU, and the stream under CUDA.
PIRATES_OBSERVABLES_BACKEND(baseline, int)
PIRATES_OBSERVABLES_BACKEND(avx2, int)
PIRATES_OBSERVABLES_BACKEND(avx512, int)
PIRATES_OBSERVABLES_BACKEND(cuda, uintptr_t)

#undef PIRATES_OBSERVABLES_BACKEND
