// Angles without branches, so that loops over them vectorise.
#pragma once

#include <math.h>

#include "common/host_device.h"

namespace pirates {

constexpr double kPi = 3.14159265358979323846;

PIRATES_SHARED double argument(double re, double im) { return atan2(im, re); }

// atan2(im, re) to float precision: reduced to |t| <= tan(pi / 8), then the Taylor series.
PIRATES_SHARED float argument(float re, float im) {
  const float x = fabsf(re), y = fabsf(im);
  const float large = x > y ? x : y, small = x > y ? y : x;
  const bool turned = small > 0.41421356f * large;
  const float over = turned ? small + large : large;
  const float t = (turned ? small - large : small) / (over == 0 ? 1.f : over), s = t * t;
  const float tail = 1.f / 9 - s * (1.f / 11 - s * (1.f / 13 - s * (1.f / 15)));
  float angle = t - t * s * (1.f / 3 - s * (1.f / 5 - s * (1.f / 7 - s * tail)));
  angle += turned ? float(kPi / 4) : 0.f;
  angle = y > x ? float(kPi / 2) - angle : angle;
  return copysignf(re < 0 ? float(kPi) - angle : angle, im);
}

// Brings a sum of three angles back into [-pi, pi].
template <class T>
PIRATES_SHARED T wrap_once(T angle) {
  return angle - (angle > T(kPi) ? T(2 * kPi) : T(0)) + (angle < -T(kPi) ? T(2 * kPi) : T(0));
}

}  // namespace pirates
