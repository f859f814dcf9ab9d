// From three fields of drift on cells to the dust's I, Q and U on pixels, and back.
// `paint_dust` in ops/sky_twin.py states the maths of a pixel.
#pragma once

#include "common/elementary.h"
#include "common/workgroup.h"
#include "sky/plan.h"

namespace pirates::sky {

// The first image's polarisation, scaled and turned.
struct Twist {
  PIRATES_SHARED explicit Twist(const float* dust)
      : cos(expf(dust[1]) * cosf(2 * dust[2])), sin(expf(dust[1]) * sinf(2 * dust[2])) {}
  PIRATES_SHARED float azimuthal(float a, float c) const { return cos * a - sin * c; }
  PIRATES_SHARED float cross(float a, float c) const { return sin * a + cos * c; }
  float cos, sin;
};

// A pixel's slopes are those of I, Q and U along the drift of brightness, the azimuthal field and
// the cross field; then the share of their drifts that the last two take; I's along
// `unpolarised`; and the twisted fields. They lie `apart`, and the other arguments' planes `n`.
PIRATES_SHARED void paint_pixel(const DustConstants& is, const Twist& twist, float unpolarised,
                                float brighter, float more_azimuthal, float more_cross, int n,
                                int apart, const float* map, float* image, float* slope) {
  const float haze = map[kHaze * n], flux = map[kFlux * n], first = map[kDensity * n];
  const float raw = 2 * (map[kBrightness * n] + haze * brighter) - 1, z = raw < -25 ? -25 : raw;
  const float tail = decay(fabsf(z)), density = (z > 0 ? z : 0) + log_one_plus(tail);
  const float d_density = raw < -25 ? 0 : 2 * haze * (z > 0 ? 1 : tail) / (1 + tail);
  const float per_light = 1 / (density + is.faint);
  const float share = map[kSideways * n] * (first + is.faint) * per_light;
  const float drift_a = share * more_azimuthal, drift_c = share * is.cross * more_cross;
  const float first_a = twist.azimuthal(map[kAzimuthal * n], map[kCross * n]);
  const float first_c = twist.cross(map[kAzimuthal * n], map[kCross * n]);
  const float a = first_a + drift_a, c = first_c + drift_c;
  const float bound = 1 / sqrtf(1 + a * a + c * c), unit = is.most_polarised * flux * bound;
  const float to_q = map[kQ * n], to_u = map[kU * n];
  const float along_q = a * to_q - c * to_u, along_u = a * to_u + c * to_q;
  const float light = unit * density, q = light * along_q, u = light * along_u;
  const float bend_a = a * bound * bound, bend_c = c * bound * bound;
  const float q_a = light * to_q - q * bend_a, q_c = -light * to_u - q * bend_c;
  const float u_a = light * to_u - u * bend_a, u_c = light * to_q - u * bend_c;
  const float q_b = d_density * (unit * along_q - per_light * (q_a * drift_a + q_c * drift_c));
  const float u_b = d_density * (unit * along_u - per_light * (u_a * drift_a + u_c * drift_c));
  const float i = flux * (density + unpolarised * first), length = sqrtf(q * q + u * u + 1e-30f);
  const bool is_least = i * is.most_polarised < length;
  const float per_length = is_least ? 1 / (length * is.most_polarised) : 0;
  const float i_q = q * per_length, i_u = u * per_length;
  image[0] = is_least ? length / is.most_polarised : i, image[n] = q, image[2 * n] = u;
  slope[0] = is_least ? i_q * q_b + i_u * u_b : flux * d_density;
  slope[1 * apart] = q_b, slope[2 * apart] = u_b;
  slope[3 * apart] = i_q * q_a + i_u * u_a, slope[4 * apart] = q_a, slope[5 * apart] = u_a;
  slope[6 * apart] = i_q * q_c + i_u * u_c, slope[7 * apart] = q_c, slope[8 * apart] = u_c;
  slope[9 * apart] = share, slope[10 * apart] = is_least ? 0 : flux * first;
  slope[11 * apart] = first_a, slope[12 * apart] = first_c;
}

// `fields` (3, cells, padded cells) hold what the weights give, and gain the biases.
template <class Group>
PIRATES_GROUP void draw_dust(Group group, const Plan& p, float* kept, float* fields, float* work,
                             float* image) {
  const int size = p.size, wide = padded(size), n = p.pixels(), row = padded(p.cells);
  const int waves = p.waves, cells = p.cells;
  const float* const biases = kept + p.biases();
  float *const drift = work, *const half = drift + 3 * size * wide;
  float* const amplitudes = half + 3 * waves * row;
  group.each(3, waves * waves, [=, spectrum = p.spectrum](int field, int k) {
    amplitudes[field * waves * waves + k] = spectrum[k] * biases[field * waves * waves + k];
  });
  group.product({amplitudes, waves, 1, p.cosines_t, row, half, row, waves}, 3 * waves, row);
  for (int field = 0; field < 3; ++field) {
    group.product({p.cosines, padded(waves), 1, half + field * waves * row, row,
                   fields + field * p.field_size(), row, waves, true},
                  cells, cells);
  }
  group.product({fields, row, 1, p.spline_t, wide, half, wide, cells}, 3 * cells, size);
  for (int field = 0; field < 3; ++field) {
    group.product({p.spline, row, 1, half + field * cells * wide, wide, drift + field * size * wide,
                   wide, cells},
                  size, size);
  }
  const Twist twist(kept + p.dust());
  const float unpolarised = kept[p.dust()];
  float* const slopes = kept + p.dust_slopes();
  group.each(size, size, [=, apart = p.plane(), is = p.constants, maps = p.maps](int y, int x) {
    const float* const d = drift + y * wide + x;
    const int k = y * size + x;
    paint_pixel(is, twist, unpolarised, d[0], d[size * wide], d[2 * size * wide], n, apart,
                maps + k, image + k, slopes + k);
  });
  if (!p.polarised) group.each(1, 2 * n, [=](int, int k) { image[n + k] = 0; });
}

// `in` is the image's gradient, but for `d_flux` on all of I. That of the weights is left as the
// fields' own, in `d_fields`.
template <class Group>
PIRATES_GROUP void dust_vjp(Group group, const Plan& p, const float* kept, const float* in,
                            float d_flux, float* work, float* d_fields, float* d_values) {
  const int size = p.size, n = p.pixels(), cells = p.cells, row = padded(cells);
  const int waves = p.waves, wide = padded(waves), apart = p.plane();
  float *const d_drift = work, *const half = d_drift + 3 * apart;
  const float *const slopes = kept + p.dust_slopes(), polarised = p.polarised;
  const Sums d = group.sums(1, n, [=, cross = p.constants.cross](int, int k) {
    const float i = in[k] + d_flux, q = polarised * in[n + k], u = polarised * in[2 * n + k];
    const float* const s = slopes + k;
    const float d_a = i * s[3 * apart] + q * s[4 * apart] + u * s[5 * apart];
    const float d_c = i * s[6 * apart] + q * s[7 * apart] + u * s[8 * apart];
    d_drift[k] = i * s[0] + q * s[apart] + u * s[2 * apart];
    d_drift[apart + k] = d_a * s[9 * apart], d_drift[2 * apart + k] = d_c * s[9 * apart] * cross;
    const float a = s[11 * apart], c = s[12 * apart];
    return Sums{i * s[10 * apart], d_a * a + d_c * c, 2 * (d_c * a - d_a * c)};
  });
  group.each(1, 1, [&, own = d_values + p.dust()](int, int) {
    own[0] = d.first, own[1] = d.second, own[2] = d.third;
  });
  for (int field = 0; field < 3; ++field) {
    float *const own = d_fields + field * p.field_size(), *const amplitudes = half + cells * wide;
    group.product({d_drift + field * apart, size, 1, p.spline, row, half, row, size}, size, row);
    group.product({p.spline, 1, row, half, row, own, row, size}, cells, row);
    group.product({own, row, 1, p.cosines, wide, half, wide, cells}, cells, waves);
    group.product({p.cosines, 1, wide, half, wide, amplitudes, wide, cells}, waves, waves);
    float* const d_biases = d_values + p.biases() + field * waves * waves;
    group.each(waves, waves, [=, spectrum = p.spectrum](int y, int x) {
      d_biases[y * waves + x] = spectrum[y * waves + x] * amplitudes[y * wide + x];
    });
  }
}

}  // namespace pirates::sky
