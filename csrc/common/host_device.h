// Marks maths that the CPU and CUDA back ends share. It is always inlined, so that no copy built
// for one instruction set can be linked into the code of another.
#pragma once

#ifdef __CUDACC__
#define PIRATES_SHARED __host__ __device__ __forceinline__
#define PIRATES_UNROLL _Pragma("unroll")
#elif defined(PIRATES_CUDA_SHIM)  // where inlining would only slow the sanitised build
#define PIRATES_SHARED inline
#define PIRATES_UNROLL
#else
#define PIRATES_SHARED [[gnu::always_inline]] inline
#define PIRATES_UNROLL _Pragma("GCC unroll 16")
#endif
