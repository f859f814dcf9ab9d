// The tables of a sky made of a star, companions and dust. ops/sky.py builds them.
//
// Each of the sky's `values` is mean + spread * white. They lie in this order:
//
//   star         log diameter, darkening, softness, elongation (2), modes of I, Q and U
//   companions   log ratio, shift east, shift north; for each
//   dust         unpolarised, log polarised, twist, weights (3, features), biases (3, waves, waves)
//   gains        the logarithm of each but the first, which is 1
#pragma once

#include "observables/plan.h"

namespace pirates::sky {

using observables::padded;

struct Shape {
  int points;                // padded; point 0 is zero frequency
  int nodes, orders, modes;  // of the star; its last order is the cosine of a sphere
  int companions;
  int size;                    // of the image
  int cells, features, waves;  // of the dust; all 0 without any
  int polarised;               // if 0, the dust's Q and U are left out
  int gains, unknowns;
};

// Rows that are marked * are padded with zeros.
struct Tables {
  const float* frequency;    // (2, points), east and north
  const float* along;        // (nodes)
  const float* projections;  // (2 orders, 2 nodes): from cosines and sines, to values and slopes
  const int* mode_orders;    // (2, modes): n, and m, which is negative for a sine
  const float* strengths;    // (3, modes)
  const float* places;       // (companions, 2)
  const float* maps;         // (kMaps, size, size)
  const float* basis;        // (features, cells, cells*)
  const float* basis_t;      // (cells, cells*, features*)
  const float* spectrum;     // (waves, waves)
  const float* cosines;      // (cells, waves*)
  const float* cosines_t;    // (waves, cells*)
  const float* spline;       // (size, cells*)
  const float* spline_t;     // (cells, size*)
  const float* prior;        // (2, values): means and spreads
  const float* held;         // (values): the whites that are not unknowns
  const int* source;         // (values): each one's place among the unknowns, or -1
};

struct DustConstants {
  float faint, cross, most_polarised;
};

enum Map { kBrightness, kAzimuthal, kCross, kDensity, kHaze, kSideways, kFlux, kQ, kU, kMaps };
constexpr int kDustSlopes = 13, kStarShape = 5, kSpectra = 6;

struct Plan : Shape, Tables {
  DustConstants constants;

  PIRATES_SHARED int pixels() const { return size * size; }
  // Planes that lay a power of two apart would compete for the same lines of the cache.
  PIRATES_SHARED int plane() const { return padded(pixels()) + observables::kPad; }
  PIRATES_SHARED int field_size() const { return cells * padded(cells); }

  // Offsets among the values.
  PIRATES_SHARED int companion(int k) const { return kStarShape + 3 * modes + 3 * k; }
  PIRATES_SHARED int dust() const { return companion(companions); }
  PIRATES_SHARED int weights() const { return dust() + (cells ? 3 : 0); }
  PIRATES_SHARED int biases() const { return weights() + 3 * features; }
  PIRATES_SHARED int log_gains() const { return biases() + 3 * waves * waves; }
  PIRATES_SHARED int values() const { return log_gains() + gains - 1; }

  // What the backward pass keeps of a member: its values, and the star's and the dust's slopes.
  PIRATES_SHARED int star_slopes() const { return padded(values()); }
  PIRATES_SHARED int dust_slopes() const {
    return star_slopes() + (4 + 3 * kSpectra + modes + 1) * points;
  }
  PIRATES_SHARED int64_t kept_size() const {
    return dust_slopes() + (cells ? kDustSlopes * plane() : 0);
  }

  // The scratch memory of one task.
  PIRATES_SHARED int64_t work_size() const {
    const int of_star =
        (2 * nodes + 4 * orders + 2 * (modes + 1)) * points + kSpectra * (modes + 1);
    const int wide = padded(size > cells ? size : cells);
    const int of_dust = cells ? 3 * (size + 2 * cells + 1) * wide : 0;
    return padded(of_star > of_dust ? of_star : of_dust);
  }
};

// All that the observables depend on, or its gradient.
struct Light {
  float* image;     // (batch, 3, size, size)
  float* analytic;  // (batch, 3, 2, points)
  float* gains;     // (batch, gains)
};

// The observables' outputs are the measurements, and then the V^2 of each of `powers` points.
struct DataTables {
  const float* values;     // (measurements)
  const float* precision;  // (measurements): one over the error
  const float* counts;     // (measurements)
  const int* group;        // (measurements): which gain each has
  const int* by_group;     // (measurements): sorted by that
  const int* first_of;     // (gains + 1): where each group begins there
  const float* leverages;  // (powers)
  const float* noise;      // (batch, measurements), added to the residuals; or null
  const float* centre;     // (batch, unknowns), of the prior; or null for zero
};

struct Data : DataTables {
  int measurements, powers;
  float tail, least_power;
};

// With `data`, from x to the misfit and its gradient d_x. Otherwise with d_x, from the light's
// gradient to that. Otherwise from x to the light. Without `scratch`, nothing is done.
struct Job {
  int64_t batch;
  const float* x;  // (batch, unknowns)
  float *d_x, *misfit;
  Light light;
  float* kept;
  int64_t kept_stride;
  const observables::Plan<float>* seen;
  const Data* data;
  float* scratch;
};

}  // namespace pirates::sky

// Each back end's entry point returns the scratch memory's size. The context is the number of
// threads on the CPU, and the stream under CUDA.
#define PIRATES_SKY_BACKEND(name)                                        \
  namespace pirates::name {                                              \
  int64_t run_sky(const sky::Plan&, const sky::Job&, uintptr_t context); \
  }
PIRATES_SKY_BACKEND(baseline)
PIRATES_SKY_BACKEND(avx2)
PIRATES_SKY_BACKEND(avx512)
PIRATES_SKY_BACKEND(cuda)
#undef PIRATES_SKY_BACKEND
