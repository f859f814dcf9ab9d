// From the observables to -2 log posterior, with the gradient that the backward pass starts from.
// `SkyTwin.misfit` in ops/sky_twin.py states the maths.
#pragma once

#include "common/elementary.h"
#include "common/workgroup.h"
#include "sky/plan.h"

namespace pirates::sky {

// A stage with a task for each member.
struct Likelihood {
  Plan p;
  Data data;
  const int* terms;  // the observables'; an output is a phase if its first is `fringes` or more
  int fringes;
  const float *x, *spectra, *gains;
  int64_t spectrum_size;
  float *outputs, *d_outputs, *d_gains, *d_flux, *misfit;

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t member, int64_t) const {
    const int n = data.measurements;
    float* const out = outputs + member * (n + data.powers);
    float* const d_out = d_outputs + member * (n + data.powers);
    const float* const gain = gains + member * p.gains;
    const float* const noise = data.noise ? data.noise + member * n : data.values;
    const float of_noise = data.noise ? 1 : 0, tail = data.tail;
    group.each(1, n, [=, of = data.group](int, int k) { d_out[k] = gain[of[k]]; });
    // Each output is replaced by the gradient of its gain.
    const Sums cost = group.sums(1, n, [=, d = data, terms = terms, fringes = fringes](int, int k) {
      const float own = d_out[k], difference = own * out[k] - d.values[k];
      const bool is_phase = terms[k] >= fringes;
      const Phasor half = phasor_of(is_phase ? difference / 2 : 0);
      const float r = (is_phase ? 2 * half.sin : difference) * d.precision[k] + of_noise * noise[k];
      const float square = r * r / tail, weight = d.counts[k] * (tail + 1);
      const float slope = weight / tail * 2 * r / (1 + square) * d.precision[k] * half.cos;
      d_out[k] = slope * own, out[k] *= slope;
      return Sums{weight * log_one_plus(square)};
    });
    for (int g = 1; g < p.gains; ++g) {
      const int* const rows = data.by_group + data.first_of[g];
      const Sums d = group.sums(1, data.first_of[g + 1] - data.first_of[g],
                                [=](int, int k) { return Sums{out[rows[k]]}; });
      group.each(1, 1, [&](int, int) { d_gains[member * p.gains + g] = d.first; });
    }
    const Sums occam = group.sums(1, data.powers, [=, d = data](int, int k) {
      d_out[n + k] = -d.leverages[k] / (out[n + k] + d.least_power);
      const float logarithm = log_one_plus(out[n + k] / d.least_power);
      return Sums{d.leverages[k] * logarithm, d.leverages[k]};
    });
    const float* const own = x + member * p.unknowns;
    const float* const centre = data.centre ? data.centre + member * p.unknowns : own;
    const Sums prior = group.sums(1, p.unknowns, [=, of = data.centre ? 1.f : 0.f](int, int k) {
      const float away = own[k] - of * centre[k];
      return Sums{away * away};
    });
    group.each(1, 1, [&](int, int) {
      const float flux = spectra[member * spectrum_size];
      const float floor = logf(data.least_power * flux * flux);
      misfit[member] = cost.first - occam.first - occam.second * floor + prior.first;
      d_flux[member] = -2 * occam.second / flux;
    });
  }
};

}  // namespace pirates::sky
