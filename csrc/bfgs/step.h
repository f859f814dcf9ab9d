// One trial of BFGS with a backtracking line search, for each member of a batch.
// ops/bfgs_twin.py states the maths.
#pragma once

#include <math.h>

#include "common/workgroup.h"

namespace pirates::bfgs {

struct Status {
  float value, length, slope, misses, steps, pairs, is_done;
};

struct Settings {
  float tolerance, most_steps, most_misses, armijo, shorter, flattest;
};

struct Arrays {
  Status* statuses;                                      // (batch)
  float *points, *gradients, *directions, *trials;       // (batch, size)
  float* history;                                        // (batch, memory, 2, size)
  const float *values, *new_gradients, *preconditioned;  // at the trials
};

// A stage with a task for each member.
struct Step : Arrays {
  int size, memory;
  Settings settings;

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t member, int64_t) const {
    Status now = statuses[member];
    if (now.is_done) return;
    const int64_t at = member * size;
    float *const x = points + at, *const direction = directions + at, *const trial = trials + at;
    const float* const g = new_gradients + at;
    const float total = group.sums(1, size, [=](int, int k) { return Sums{g[k]}; }).first;
    const float bar = now.value + settings.armijo * now.length * now.slope;
    if (now.steps < 0 || (values[member] <= bar && total - total == 0)) {
      accept(group, member, now);
      now.is_done = !(-now.slope > 2 * settings.tolerance) || now.steps >= settings.most_steps;
    } else {
      now.length *= settings.shorter;
      now.is_done = ++now.misses >= settings.most_misses;
    }
    group.each(1, size, [=](int, int k) {
      trial[k] = now.is_done ? x[k] : x[k] + now.length * direction[k];
    });
    group.each(1, 1, [&](int, int) { statuses[member] = now; });
  }

  // The inverse Hessian is the given one, plus s u^T + u s^T for each pair in the history.
  template <class Group>
  PIRATES_GROUP void accept(Group group, int64_t member, Status& now) const {
    const int64_t at = member * size;
    float *const x = points + at, *const old = gradients + at, *const direction = directions + at;
    float *const pairs = history + 2 * at * memory, *const product = trials + at;
    const float *const g = new_gradients + at, *const first = preconditioned + at;
    const float length = now.length;
    group.each(1, size, [=](int, int k) { x[k] = product[k], product[k] = first[k]; });
    const auto apply = [&](int pair) {
      const float *const s = pairs + 2 * int64_t(pair) * size, *const u = s + size;
      const Sums on =
          group.sums(1, size, [=](int, int k) { return Sums{s[k] * g[k], u[k] * g[k]}; });
      group.each(1, size, [=](int, int k) { product[k] += u[k] * on.first + s[k] * on.second; });
    };
    for (int pair = 0; pair < now.pairs; ++pair) apply(pair);
    const Sums with = group.sums(1, size, [=](int, int k) {
      const float y = g[k] - old[k];
      return Sums{length * direction[k] * y, (product[k] + direction[k]) * y};
    });
    if (with.first > -settings.flattest * length * now.slope && now.pairs < memory) {
      float *const s = pairs + 2 * int64_t(now.pairs) * size, *const u = s + size;
      group.each(1, size, [=](int, int k) {
        s[k] = length * direction[k];
        u[k] = ((1 + with.second / with.first) / 2 * s[k] - product[k] - direction[k]) / with.first;
      });
      apply(now.pairs++);
    }
    const auto go_against = [&](const float* uphill) {
      const auto term = [=](int, int k) {
        old[k] = g[k], direction[k] = -uphill[k];
        return Sums{-uphill[k] * g[k]};
      };
      return group.sums(1, size, term).first;
    };
    now.slope = go_against(product);
    // Rounding has spoilt the history.
    if (!(now.slope < 0)) now.pairs = 0, now.slope = go_against(first);
    now.value = values[member], now.misses = 0, ++now.steps;
    now.length = fminf(1, length / settings.shorter);
  }
};

}  // namespace pirates::bfgs

// Each back end's entry point returns whether it knows that all members are done, as the CPU can.
#define PIRATES_BFGS_BACKEND(name)                                     \
  namespace pirates::name {                                            \
  bool bfgs_step(const bfgs::Step&, int64_t batch, uintptr_t context); \
  }
PIRATES_BFGS_BACKEND(baseline)
PIRATES_BFGS_BACKEND(avx2)
PIRATES_BFGS_BACKEND(avx512)
PIRATES_BFGS_BACKEND(cuda)
#undef PIRATES_BFGS_BACKEND
