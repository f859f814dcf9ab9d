// Polarised radiative transfer of starlight through a cube of dust.
#pragma once

#include <cstdint>

namespace pirates::scattering {

// Observers lie along +z, -z, +x, -x, +y and -y, in that order.
constexpr int kMaxViews = 6;

struct Scene {
  const float* extinction;  // (size, size, size): optical depth across each cell, [z][y][x]
  int size;                 // the star is centred on cell size / 2
  float star_radius;        // in cells
  float albedo;
  const float* phase_table;  // (phase_bins, 4); see PhaseMatrix
  int phase_bins;
};

struct Sampling {
  int views;
  int image_size;   // pixels are as large as cells
  int64_t rays;     // first-order samples, beyond the one that each dusty cell gets
  int64_t packets;  // followed through the higher orders
  uint64_t seed;
  int threads;
};

// Fills `star` (views, n, n) with direct light and `scattered` (views, 3, n, n) with I, Q, U,
// in units of the bare star's flux. The result does not depend on the number of threads.
void render(const Scene& scene, const Sampling& sampling, float* star, float* scattered);

}  // namespace pirates::scattering
