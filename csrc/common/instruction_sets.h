// The instruction sets that the CPU kernels are built for, and which of them this processor has.
#pragma once

#include <string>
#include <vector>

namespace pirates {

// In rising order of speed.
inline std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets{"baseline"};
#ifdef PIRATES_X86
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back("avx512");
  }
#endif
  return sets;
}

}  // namespace pirates
