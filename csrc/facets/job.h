// What the facets kernel reads. pirates_fast.ops.facets_twin defines the loss in a few lines.
//
// One pass takes the parameters of a faceted object to its voxels, to their Fourier intensities,
// to a blurred copy of those and its mismatch with the data, and back to the parameters' gradient.
// The object fills its array: with so few parameters, the pattern need not be oversampled.
#pragma once

#include <cstdint>

#include "magnitude/plan.h"

namespace pirates::facets {

constexpr int kMaxPlanes = 64, kMaxTerms = 16, kMaxSide = 256;

struct Axis {
  magnitude::Axis<float> fft;  // a 2D object has one plane
  const int32_t* order;        // the frequency that the transform leaves at each position
  const float* basis;          // (length, terms)
  int terms;
};

struct Job {
  Axis axes[3];
  int64_t batch;
  int planes, fields;      // 1 field, the phase; or 3, with the 2-vector
  const float* exponents;  // (batch, planes, 4): the three slopes and the value at the middle
  const float* series;     // (batch, fields, terms, terms, terms)
  const float *weights, *amplitudes;  // in FFT order; the amplitudes have unit norm
  const float* taps;                  // of the blur, from its middle outwards
  int reach;
  float floor;  // added to the blurred model, over its mean
  float *loss, *exponents_gradient, *series_gradient;
  void* scratch;  // aligned to 64 bytes
};

}  // namespace pirates::facets

// The context is the number of threads on the CPU, and the stream under CUDA.
#define PIRATES_FACETS_BACKEND(name)                                   \
  namespace pirates::name {                                            \
  int64_t facets_scratch_bytes(const facets::Job&, uintptr_t context); \
  void facets_loss(const facets::Job&, uintptr_t context);             \
  }

PIRATES_FACETS_BACKEND(baseline)
PIRATES_FACETS_BACKEND(avx2)
PIRATES_FACETS_BACKEND(avx512)
PIRATES_FACETS_BACKEND(cuda)

#undef PIRATES_FACETS_BACKEND
