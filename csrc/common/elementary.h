// Elementary functions to single precision, without branches, so that loops over them vectorise.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>

#include "common/host_device.h"

namespace pirates {

template <class To, class From>
PIRATES_SHARED To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// The nearest whole number, for |x| < 2^22.
PIRATES_SHARED float nearest_whole(float x) { return (x + 12582912.f) - 12582912.f; }

// exp(-x) for x >= 0, and no less than exp(-60): its products stay clear of denormals.
PIRATES_SHARED float decay(float x) {
  const float twos = (x > 60 ? 60 : x) * -1.44269504f, whole = nearest_whole(twos);
  const float r = (twos - whole) * 0.69314718f;
  float sum = 1;
  PIRATES_UNROLL
  for (int k = 6; k > 0; --k) sum = 1 + sum * (r * (1.f / k));
  return sum * same_bits<float>(uint32_t(int32_t(whole == whole ? whole : 0) + 127) << 23);
}

// log(1 + x) for x >= 0, as a power of two and the series of atanh. Infinity gives NaN.
PIRATES_SHARED float log_one_plus(float x) {
  const uint32_t bits = same_bits<uint32_t>(1 + x);
  const int32_t twos = int32_t(bits - 0x3f3504f3) >> 23;  // leaves a factor near 1
  const float rest = twos ? same_bits<float>(bits - (uint32_t(twos) << 23)) - 1 : x;
  const float s = rest / (2 + rest), q = s * s;
  const float series = 1 + q * (1.f / 3 + q * (1.f / 5 + q * (1.f / 7 + q * (1.f / 9))));
  return twos * 0.69314718f + 2 * s * series + (x - x);
}

struct Phasor {
  float cos, sin;
};

// exp(i angle), as the square of that of half the reduced angle.
PIRATES_SHARED Phasor phasor_of(float angle) {
  const float turns = angle * 0.15915494f;
  const float h = (turns - nearest_whole(turns)) * 3.14159265f, q = h * h;
  float s = 1, c = 1;
  PIRATES_UNROLL
  for (int k = 12; k > 0; k -= 2) {
    s = 1 - s * (q * (1.f / (k * (k + 1))));
    c = 1 - c * (q * (1.f / (k * (k - 1))));
  }
  s *= h;
  return {c * c - s * s, 2 * s * c};
}

}  // namespace pirates
