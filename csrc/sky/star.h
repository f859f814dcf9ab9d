// The visibilities of a star and its companions, and their gradient.
//
// The star is a stretched unit disc. With a frequency stretched alike to (rho, theta), a Zernike
// mode (n, m) has the transform R_n(rho) cos or sin (m theta), times i if n is odd. A quadrature
// gives each R_n and its slope. The limb's darkening mixes mode 0 with that of a sphere.
#pragma once

#include "common/angles.h"
#include "common/elementary.h"
#include "common/workgroup.h"
#include "sky/plan.h"

namespace pirates::sky {

constexpr float kTurn = 2 * kPi;

struct Disc {
  PIRATES_SHARED explicit Disc(const float* values) : plus(values[3]), cross(values[4]) {
    darkening = fminf(fmaxf(values[1], -1), 1.5f);
    diameter = expf(values[0]);
    radius = diameter / 2 * sqrtf((1 - darkening / 3) / (1 - 7 * darkening / 15));
    blur = kTurn / 2 * values[2] * diameter;
  }
  float plus, cross, darkening, diameter, radius, blur;
};

// Rows of `points` numbers.
template <class T>
struct StarSlopes {
  PIRATES_SHARED StarSlopes(const Plan& p, T* kept)
      : rho(kept + p.star_slopes()),
        cos(rho + p.points),
        sin(cos + p.points),
        taper(sin + p.points),
        spectra(taper + p.points),
        along_rho(spectra + kSpectra * p.points),
        along_theta(along_rho + kSpectra * p.points),
        modes(along_theta + kSpectra * p.points) {}
  T *rho, *cos, *sin, *taper, *spectra, *along_rho, *along_theta, *modes;
};

// The values lead `kept`.
template <class Group>
PIRATES_GROUP void draw_star(Group group, const Plan& p, float* kept, float* work, float* out) {
  const int n = p.points, nodes = p.nodes, orders = p.orders, count = p.modes + 1;
  const float *const values = kept, *const east = p.frequency, *const north = east + n;
  float *const waves = work, *const radial = waves + 2 * nodes * n;
  float *const around = radial + 2 * orders * n, *const slopes = around + 2 * orders * n;
  float* const mixture = slopes + 2 * count * n;
  const StarSlopes<float> s(p, kept);
  const Disc disc(values);
  group.each(1, n, [=](int, int k) {
    const float x = disc.radius * ((1 + disc.plus) * east[k] + disc.cross * north[k]) + 1e-9f;
    const float y = disc.radius * (disc.cross * east[k] + (1 - disc.plus) * north[k]) + 1e-9f;
    const float rho = sqrtf(x * x + y * y);
    s.rho[k] = rho, s.cos[k] = x / rho, s.sin[k] = y / rho;
    s.taper[k] = decay(disc.blur * disc.blur / 2 * (east[k] * east[k] + north[k] * north[k]));
  });
  group.each(nodes, n, [=, along = p.along](int node, int k) {
    const Phasor wave = phasor_of(-kTurn * along[node] * s.rho[k]);
    waves[node * n + k] = wave.cos, waves[(nodes + node) * n + k] = wave.sin;
  });
  group.product({p.projections, 2 * nodes, 1, waves, n, radial, n, 2 * nodes}, 2 * orders, n);
  group.each(orders, n, [=](int m, int k) {
    const Phasor wave = phasor_of(m * argument(s.cos[k], s.sin[k]));
    around[m * n + k] = wave.cos, around[(orders + m) * n + k] = wave.sin;
  });
  for (int mode = 0; mode < count; ++mode) {
    const bool is_sphere = mode == p.modes;
    const int order = is_sphere ? orders - 1 : p.mode_orders[mode];
    const int m = is_sphere ? 0 : p.mode_orders[p.modes + mode];
    const float* const own = around + (m < 0 ? orders - m : m) * n;
    const float* const turned = around + (m < 0 ? -m : orders + m) * n;
    group.each(1, n, [=](int, int k) {
      s.modes[mode * n + k] = radial[order * n + k] * own[k];
      slopes[mode * n + k] = radial[(orders + order) * n + k] * own[k];
      slopes[(count + mode) * n + k] = radial[order * n + k] * turned[k] * -m;
    });
  }
  group.each(kSpectra, count, [&](int row, int mode) {
    const int at = row / 2 * p.modes + mode;
    const bool is_used = mode < p.modes && p.mode_orders[mode] % 2 == row % 2;
    const float share = mode == 0 ? 1 - disc.darkening : mode == p.modes ? disc.darkening : 0;
    mixture[row * count + mode] = (is_used ? p.strengths[at] * values[kStarShape + at] : 0) +
                                  (row == 0 ? share / (1 - disc.darkening / 3) : 0);
  });
  group.product({mixture, count, 1, s.modes, n, s.spectra, n, count}, kSpectra, n);
  group.product({mixture, count, 1, slopes, n, s.along_rho, n, count}, kSpectra, n);
  group.product({mixture, count, 1, slopes + count * n, n, s.along_theta, n, count}, kSpectra, n);
  group.each(kSpectra, n,
             [=](int row, int k) { out[row * n + k] = s.taper[k] * s.spectra[row * n + k]; });
}

// `in` is the visibilities' gradient.
template <class Group>
PIRATES_GROUP void star_vjp(Group group, const Plan& p, const float* kept, const float* in,
                            float* work, float* d_values) {
  const int n = p.points;
  const float *const east = p.frequency, *const north = east + n;
  const StarSlopes<const float> s(p, kept);
  const Disc disc(kept);
  float* const of_blur = work;
  const Sums stretch = group.sums(1, n, [=](int, int k) {
    float light = 0, outwards = 0, round = 0;
    PIRATES_UNROLL
    for (int row = 0; row < kSpectra; ++row) {
      const float d = in[row * n + k] * s.taper[k];
      light += d * s.spectra[row * n + k], outwards += d * s.along_rho[row * n + k];
      round += d * s.along_theta[row * n + k];
    }
    of_blur[k] = light * (east[k] * east[k] + north[k] * north[k]);
    const float x = disc.radius * (outwards * s.cos[k] - round * s.sin[k] / s.rho[k]);
    const float y = disc.radius * (outwards * s.sin[k] + round * s.cos[k] / s.rho[k]);
    return Sums{outwards * s.rho[k], x * east[k] - y * north[k], x * north[k] + y * east[k]};
  });
  const Sums rest = group.sums(1, n, [=, sphere = s.modes + p.modes * n](int, int k) {
    return Sums{of_blur[k], in[k] * s.taper[k] * (sphere[k] - 2.f / 3 * s.modes[k])};
  });
  group.each(1, 1, [&](int, int) {
    const float u = disc.darkening, d_blur = -disc.blur * rest.first;
    const float d_darkening = stretch.first * (7 / (15 - 7 * u) - 1 / (3 - u)) / 2 +
                              rest.second / ((1 - u / 3) * (1 - u / 3));
    d_values[0] = stretch.first + d_blur * disc.blur;
    d_values[1] = u == kept[1] ? d_darkening : 0;
    d_values[2] = d_blur * kTurn / 2 * disc.diameter;
    d_values[3] = stretch.second, d_values[4] = stretch.third;
  });
  for (int mode = 0; mode < p.modes; ++mode) {
    const float *const d = in + p.mode_orders[mode] % 2 * n, *const own = s.modes + mode * n;
    const Sums planes = group.sums(1, n, [=](int, int k) {
      const float shape = own[k] * s.taper[k];
      return Sums{d[k] * shape, d[2 * n + k] * shape, d[4 * n + k] * shape};
    });
    group.each(3, 1, [&](int plane, int) {
      const int at = plane * p.modes + mode;
      const float sum = plane == 0 ? planes.first : plane == 1 ? planes.second : planes.third;
      d_values[kStarShape + at] = p.strengths[at] * sum;
    });
  }
}

struct Point {
  PIRATES_SHARED Point(const Plan& p, const float* values, int number)
      : ratio(expf(values[p.companion(number)])),
        east(p.places[2 * number] + values[p.companion(number) + 1]),
        north(p.places[2 * number + 1] + values[p.companion(number) + 2]) {}

  PIRATES_SHARED Phasor at(float u, float v) const {
    const Phasor wave = phasor_of(-kTurn * (u * east + v * north));
    return {ratio * wave.cos, ratio * wave.sin};
  }
  float ratio, east, north;
};

template <class Group>
PIRATES_GROUP void add_companions(Group group, const Plan& p, const float* values, float* out) {
  for (int number = 0, n = p.points; number < p.companions; ++number) {
    group.each(1, n, [=, point = Point(p, values, number), u = p.frequency](int, int k) {
      const Phasor light = point.at(u[k], u[n + k]);
      out[k] += light.cos, out[n + k] += light.sin;
    });
  }
}

template <class Group>
PIRATES_GROUP void companions_vjp(Group group, const Plan& p, const float* values, const float* in,
                                  float* d_values) {
  for (int number = 0, n = p.points; number < p.companions; ++number) {
    const Sums d =
        group.sums(1, n, [=, point = Point(p, values, number), u = p.frequency](int, int k) {
          const Phasor light = point.at(u[k], u[n + k]);
          const float turn = kTurn * (in[k] * light.sin - in[n + k] * light.cos);
          return Sums{in[k] * light.cos + in[n + k] * light.sin, turn * u[k], turn * u[n + k]};
        });
    group.each(1, 1, [&, own = d_values + p.companion(number)](int, int) {
      own[0] = d.first, own[1] = d.second, own[2] = d.third;
    });
  }
}

}  // namespace pirates::sky
