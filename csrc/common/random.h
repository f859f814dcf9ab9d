// SplitMix64 streams keyed by (seed, index), so that draws do not depend on who makes them.
#pragma once

#include <cstdint>

namespace pirates {

class Random {
 public:
  Random(uint64_t seed, uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  uint32_t bits() { return mix(state_ += 0x9e3779b97f4a7c15) >> 32; }

  float uniform() { return to_unit(bits()); }

  // Maps 32 bits into the open interval (0, 1).
  static float to_unit(uint32_t bits) { return (float(bits >> 9) + 0.5f) * 0x1p-23f; }

 private:
  static uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  uint64_t state_;
};

}  // namespace pirates
