// Stokes vectors and their scattering by spheres (Bohren & Huffman's matrix and signs).
#pragma once

#include <algorithm>
#include <vector>

#include "common/random.h"
#include "scattering/geometry.h"

namespace pirates::scattering {

struct Stokes {
  float i, q, u, v;
};

inline Stokes operator*(float s, Stokes a) { return {s * a.i, s * a.q, s * a.u, s * a.v}; }

// The same light, referred to the axis with components (a, b) on the present pair of axes.
inline Stokes refer_to(Stokes s, float a, float b) {
  const float norm = a * a + b * b;
  if (norm < 1e-20f) return s;
  const float cos2 = (a * a - b * b) / norm, sin2 = 2 * a * b / norm;
  return {s.i, s.q * cos2 + s.u * sin2, s.u * cos2 - s.q * sin2, s.v};
}

// +Q lies along `reference`, and +U between it and cross(direction, reference).
struct Packet {
  Vec3 position, direction, reference;
  Stokes stokes;
};

class PhaseMatrix {
 public:
  // `table` holds S11, S12, S33, S34 in bins of equal width in sin(angle / 2), which resolves
  // the forward peak. S11 integrates to 1 over the sphere.
  PhaseMatrix(const float* table, int bins) : table_(table), bins_(bins), cumulative_(bins) {
    double total = 0;
    for (int bin = 0; bin < bins; ++bin) cumulative_[bin] = total += table[4 * bin] * (2 * bin + 1);
    for (float& share : cumulative_) share /= total;
  }

  // Scatters light that is referred to the scattering plane; the result is per steradian.
  Stokes apply(Stokes s, float cosine) const {
    return apply_bin(
        s, std::min(int(std::sqrt(std::max(0.5f - 0.5f * cosine, 0.f)) * bins_), bins_ - 1));
  }

  // Turns a packet into a direction drawn from its own polarised phase function.
  void scatter(Packet& packet, Random& random) const {
    for (;;) {
      const int bin =
          std::lower_bound(cumulative_.begin(), cumulative_.end() - 1, random.uniform()) -
          cumulative_.begin();
      const float azimuth = 2 * kPi * random.uniform();
      const float a = std::cos(azimuth), b = std::sin(azimuth);
      const Stokes out = apply_bin(refer_to(packet.stokes, a, b), bin);
      // Polarisation at most doubles the unpolarised phase function.
      if (out.i < 2 * random.uniform() * table_[4 * bin] * packet.stokes.i) continue;
      const float half2 = (bin * bin + random.uniform() * (2 * bin + 1)) / (float(bins_) * bins_);
      const float cosine = 1 - 2 * half2, sine = 2 * std::sqrt(std::max(half2 * (1 - half2), 0.f));
      const Vec3 side = a * packet.reference + b * cross(packet.direction, packet.reference);
      packet.reference = unit(cosine * side + -sine * packet.direction);
      packet.direction = unit(cosine * packet.direction + sine * side);
      packet.stokes = (packet.stokes.i / out.i) * out;
      return;
    }
  }

 private:
  Stokes apply_bin(Stokes s, int bin) const {
    const float* m = table_ + 4 * bin;
    return {m[0] * s.i + m[1] * s.q, m[1] * s.i + m[0] * s.q, m[2] * s.u + m[3] * s.v,
            m[2] * s.v - m[3] * s.u};
  }

  const float* table_;
  int bins_;
  std::vector<float> cumulative_;
};

}  // namespace pirates::scattering
