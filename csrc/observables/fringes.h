// From the spectra of I, Q and U to the observables, and back, one element at a time.
#pragma once

#include "common/angles.h"
#include "observables/plan.h"

namespace pirates::observables {

template <class T>
struct Complex {
  T re, im;
};

// Added to squared visibilities that divide. It is the square of the rounding error of a
// visibility, so it keeps nulls finite and changes nothing else.
template <class T>
PIRATES_SHARED T null_floor() {
  return sizeof(T) == 4 ? T(1e-14) : T(1e-32);
}

// The visibilities of the two beams behind an analyser, I + P and I - P, where
// P = Q cos + U sin. Without an analyser both are the visibility of I.
template <class T>
struct Beams {
  Complex<T> h, v;
  T per_flux_h, per_flux_v;
  bool analysed;
};

template <int Planes, class T>
PIRATES_SHARED Beams<T> beams(const Plan<T>& plan, const T* spectrum, int fringe) {
  const int n = plan.points, point = plan.point_of[fringe];
  T re = 0, im = 0, flux = 0;
  bool analysed = false;
  if constexpr (Planes == 3) {
    const T c = plan.analyser[fringe], s = plan.analyser[plan.fringes + fringe];
    re = c * spectrum[2 * n + point] + s * spectrum[4 * n + point];
    im = c * spectrum[3 * n + point] + s * spectrum[5 * n + point];
    flux = c * spectrum[2 * n] + s * spectrum[4 * n];
    analysed = c * c + s * s > 0;
  }
  const T h = 1 / (spectrum[0] + flux), v = 1 / (spectrum[0] - flux);
  const T re_i = spectrum[point], im_i = spectrum[n + point];
  return {{(re_i + re) * h, (im_i + im) * h}, {(re_i - re) * v, (im_i - im) * v}, h, v, analysed};
}

template <class T>
PIRATES_SHARED T power(Complex<T> z) {
  return z.re * z.re + z.im * z.im;
}

// Writes a fringe's entries of [powers, phases, -phases, 0], apart from the last.
template <int Planes, class T>
PIRATES_SHARED void measure(const Plan<T>& plan, const T* spectrum, int fringe, T* values) {
  const Beams<T> b = beams<Planes>(plan, spectrum, fringe);
  const T ratio = (power(b.v) + null_floor<T>()) / (power(b.h) + null_floor<T>());
  // arg(V conj H), with V - H taken first: a small differential phase keeps its precision.
  const T cross = (b.v.im - b.h.im) * b.h.re - (b.v.re - b.h.re) * b.h.im;
  const T phase = argument(b.analysed ? b.v.re * b.h.re + b.v.im * b.h.im : b.v.re,
                           b.analysed ? cross : b.v.im);
  values[fringe] = b.analysed ? ratio : power(b.v);
  values[plan.fringes + fringe] = phase;
  values[2 * plan.fringes + fringe] = -phase;
}

template <class T>
PIRATES_SHARED T assemble(const Plan<T>& plan, const T* values, int output) {
  const int first = plan.terms[output];
  const T sum = values[first] + values[plan.terms[plan.outputs + output]] +
                values[plan.terms[2 * plan.outputs + output]];
  return first < plan.fringes ? sum : wrap_once(sum);
}

// The gradient of entry `value` of [powers, phases].
template <class T>
PIRATES_SHARED T assemble_vjp(const Plan<T>& plan, const T* gradient, int value) {
  T sum = 0;
  for (int k = plan.first_use[value]; k < plan.first_use[value + 1]; ++k) {
    const int use = plan.uses[k], sign = use >> 31;
    sum += T(sign | 1) * gradient[use ^ sign];
  }
  return sum;
}

// Adds the gradient of a point's fringes to `at_point` (planes, 2) and to `at_zero` (planes),
// the gradient of each plane's flux.
template <int Planes, class T>
PIRATES_SHARED void measure_vjp(const Plan<T>& plan, const T* spectrum, const T* gradient,
                                int point, T* at_point, T* at_zero) {
  for (int fringe = plan.first_of[point]; fringe < plan.first_of[point + 1]; ++fringe) {
    const Beams<T> b = beams<Planes>(plan, spectrum, fringe);
    const T d_power = assemble_vjp(plan, gradient, fringe);
    const T d_phase = assemble_vjp(plan, gradient, plan.fringes + fringe);
    const T power_v = power(b.v) + null_floor<T>();
    const T per_power_h = 1 / (power(b.h) + null_floor<T>());
    // Each beam's gradient is (radial + i turning) times its visibility.
    const T radial_v = 2 * d_power * (b.analysed ? per_power_h : 1), turning_v = d_phase / power_v;
    const Complex<T> v{(radial_v * b.v.re - turning_v * b.v.im) * b.per_flux_v,
                       (radial_v * b.v.im + turning_v * b.v.re) * b.per_flux_v};
    const T flux_v = -radial_v * power(b.v) * b.per_flux_v;
    Complex<T> h{0, 0};
    T flux_h = 0;
    if constexpr (Planes == 3) {
      if (b.analysed) {
        const T radial_h = -radial_v * power_v * per_power_h, turning_h = -d_phase * per_power_h;
        h = {(radial_h * b.h.re - turning_h * b.h.im) * b.per_flux_h,
             (radial_h * b.h.im + turning_h * b.h.re) * b.per_flux_h};
        flux_h = -radial_h * power(b.h) * b.per_flux_h;
        for (int plane = 1; plane < 3; ++plane) {
          const T share = plan.analyser[(plane - 1) * plan.fringes + fringe];
          at_point[2 * plane] += share * (h.re - v.re);
          at_point[2 * plane + 1] += share * (h.im - v.im);
          at_zero[plane] += share * (flux_h - flux_v);
        }
      }
    }
    at_point[0] += h.re + v.re;
    at_point[1] += h.im + v.im;
    at_zero[0] += flux_h + flux_v;
  }
}

}  // namespace pirates::observables
