// Elementary functions of whole vectors, to single precision. Built once per instruction set.
#pragma once

#include <cmath>

#include "magnitude/cpu_vectors.h"

namespace pirates::PIRATES_ISA {

using Integers = decltype(Floats{} < Floats{});

// Adding this leaves the nearest whole number in the low bits.
constexpr float kRounder = 12582912.f;

PIRATES_SHARED Floats at_most(Floats x, float limit) { return x < limit ? x : Floats{} + limit; }

PIRATES_SHARED Floats root(Floats x) {
  PIRATES_UNROLL
  for (int lane = 0; lane < Lanes<float>::kCount; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

// Of x clamped to [-80, 80].
PIRATES_SHARED Floats exponential(Floats x) {
  const Floats twos = -at_most(-at_most(x, 80), 80) * 1.44269504f, rounded = twos + kRounder;
  const Floats r = (twos - (rounded - kRounder)) * 0.69314718f;
  Floats sum = Floats{} + 1;
  PIRATES_UNROLL
  for (int k = 6; k > 0; --k) sum = 1 + sum * (r * (1.f / k));
  const Integers power = ((Integers)rounded - (Integers)(Floats{} + kRounder) + 127) << 23;
  return sum * (Floats)power;
}

// exp(i angle), as the square of that of half the reduced angle.
PIRATES_SHARED magnitude::Complex<Floats> phasor(Floats angle) {
  const Floats turns = angle * 0.15915494f;
  const Floats h = (turns - ((turns + kRounder) - kRounder)) * 3.14159265f, q = h * h;
  const Floats sine_tail = 1.f / 120 - q * (1.f / 5040 - q * (1.f / 362880 - q * (1.f / 39916800)));
  const Floats cosine_tail = 1.f / 720 - q * (1.f / 40320 - q * (1.f / 3628800));
  const Floats s = h - h * q * (1.f / 6 - q * sine_tail);
  const Floats c = 1 - q * (0.5f - q * (1.f / 24 - q * cosine_tail));
  return {c * c - s * s, 2 * s * c};
}

struct VectorMaths {
  using Real = Floats;
  PIRATES_SHARED static Floats root(Floats x) { return PIRATES_ISA::root(x); }
  PIRATES_SHARED static magnitude::Complex<Floats> phasor(Floats x) {
    return PIRATES_ISA::phasor(x);
  }
};

}  // namespace pirates::PIRATES_ISA
