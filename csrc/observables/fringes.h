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

template <class T>
struct Measured {
  T power, phase;
};

template <int Planes, class T>
PIRATES_SHARED Measured<T> measured(const Plan<T>& plan, const T* spectrum, int fringe) {
  const Beams<T> b = beams<Planes>(plan, spectrum, fringe);
  const T ratio = (power(b.v) + null_floor<T>()) / (power(b.h) + null_floor<T>());
  // arg(V conj H), with V - H taken first: a small differential phase keeps its precision.
  const T cross = (b.v.im - b.h.im) * b.h.re - (b.v.re - b.h.re) * b.h.im;
  const T phase = argument(b.analysed ? b.v.re * b.h.re + b.v.im * b.h.im : b.v.re,
                           b.analysed ? cross : b.v.im);
  return {b.analysed ? ratio : power(b.v), phase};
}

// An output. of_term(index) is an entry of [powers, phases, -phases, 0].
template <class T, class OfTerm>
PIRATES_SHARED T sum_terms(const Plan<T>& plan, int output, const OfTerm& of_term) {
  const int first = plan.terms[output];
  const T sum = of_term(first) + of_term(plan.terms[plan.outputs + output]) +
                of_term(plan.terms[2 * plan.outputs + output]);
  return first < plan.fringes ? sum : wrap_once(sum);
}

// The gradient of entry `value` of [powers, phases]. of_use(use) is its share from one use.
template <class T, class OfUse>
PIRATES_SHARED T sum_uses(const Plan<T>& plan, int value, const OfUse& of_use) {
  T sum = 0;
  const int end = plan.first_use[value + 1];
  for (int k = plan.first_use[value]; k < end; ++k) sum += of_use(plan.uses[k]);
  return sum;
}

// What one fringe adds to the gradient of each plane's spectrum, at its point and at zero.
template <int Planes, class T>
struct FringeGradient {
  T re[Planes], im[Planes], flux[Planes];
};

template <int Planes, class T>
PIRATES_SHARED FringeGradient<Planes, T> measure_vjp(const Plan<T>& plan, const T* spectrum,
                                                     int fringe, T d_power, T d_phase) {
  const Beams<T> b = beams<Planes>(plan, spectrum, fringe);
  const T power_v = power(b.v) + null_floor<T>();
  const T per_power_h = 1 / (power(b.h) + null_floor<T>());
  // Each beam's gradient is (radial + i turning) times its visibility.
  const T radial_v = 2 * d_power * (b.analysed ? per_power_h : 1), turning_v = d_phase / power_v;
  const Complex<T> v{(radial_v * b.v.re - turning_v * b.v.im) * b.per_flux_v,
                     (radial_v * b.v.im + turning_v * b.v.re) * b.per_flux_v};
  const T flux_v = -radial_v * power(b.v) * b.per_flux_v;
  if constexpr (Planes == 1) {
    return {{v.re}, {v.im}, {flux_v}};
  } else {
    const T used = b.analysed ? per_power_h : 0;
    const T radial_h = -radial_v * power_v * used, turning_h = -d_phase * used;
    const Complex<T> h{(radial_h * b.h.re - turning_h * b.h.im) * b.per_flux_h,
                       (radial_h * b.h.im + turning_h * b.h.re) * b.per_flux_h};
    const T flux_h = -radial_h * power(b.h) * b.per_flux_h;
    const T c = plan.analyser[fringe], s = plan.analyser[plan.fringes + fringe];
    return {{h.re + v.re, c * (h.re - v.re), s * (h.re - v.re)},
            {h.im + v.im, c * (h.im - v.im), s * (h.im - v.im)},
            {flux_h + flux_v, c * (flux_h - flux_v), s * (flux_h - flux_v)}};
  }
}

}  // namespace pirates::observables
