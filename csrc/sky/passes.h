// The order of the sky's stages and the layout of their scratch memory, for any runner.
#pragma once

#include "sky/dust.h"
#include "sky/likelihood.h"
#include "sky/star.h"

namespace pirates::sky {

// Hands out aligned parts of the scratch memory; or, given none, only measures it.
struct Arena {
  float* memory;
  int64_t size = 0;

  PIRATES_SHARED float* take(int64_t count) {
    const int64_t start = size;
    size += (count + observables::kPad - 1) / observables::kPad * observables::kPad;
    return memory ? memory + start : nullptr;
  }
};

// A product that spans the batch, with a task for each tile.
struct Tiles {
  static constexpr int kRows = 96, kColumns = 64;
  MatrixProduct whole;
  int rows, columns;

  PIRATES_SHARED int across() const { return (columns + kColumns - 1) / kColumns; }
  PIRATES_SHARED int64_t count() const { return int64_t(rows + kRows - 1) / kRows * across(); }

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t task, int64_t) const {
    const int row = task / across() * kRows, column = task % across() * kColumns;
    MatrixProduct tile = whole;
    tile.a += row * tile.a_row, tile.b += column, tile.c += row * tile.c_row + column;
    group.product(tile, rows - row < kRows ? rows - row : kRows,
                  columns - column < kColumns ? columns - column : kColumns);
  }
};

// What a pass has in scratch memory: in a backward one, the first three are gradients.
struct Buffers {
  PIRATES_SHARED Buffers(const Plan& p, int64_t batch, int64_t slots, Arena& arena)
      : weights(arena.take(3 * batch * padded(p.features))),
        fields(arena.take(3 * batch * p.field_size())),
        values(arena.take(batch * p.values())),
        work(arena.take(slots * p.work_size())) {}
  float *weights, *fields, *values, *work;
};

struct Scale {
  Plan p;
  Buffers in;
  const float* x;
  float* kept;

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t member, int64_t) const {
    float* const values = kept + member * p.kept_size();
    const int n = p.values(), features = p.features;
    group.each(1, n, [&, own = x + member * p.unknowns](int, int k) {
      const int source = p.source[k];
      values[k] = p.prior[k] + p.prior[n + k] * (source < 0 ? p.held[k] : own[source]);
    });
    group.each(3, features, [&, weights = values + p.weights()](int field, int k) {
      in.weights[(3 * member + field) * padded(features) + k] = weights[field * features + k];
    });
  }
};

// Two tasks for each member: its analytic light, and its pixels.
struct Draw {
  Plan p;
  Buffers in;
  Light light;
  float* kept;

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t task, int64_t slot) const {
    const int64_t member = task / 2;
    float *const own = kept + member * p.kept_size(), *const work = in.work + slot * p.work_size();
    float* const image = light.image + member * 3 * p.pixels();
    if (task % 2 == 0) {
      float* const analytic = light.analytic + member * kSpectra * p.points;
      draw_star(group, p, own, work, analytic);
      add_companions(group, p, own, analytic);
      group.each(1, p.gains, [&](int, int k) {
        light.gains[member * p.gains + k] = k ? expf(own[p.log_gains() + k - 1]) : 1;
      });
    } else if (p.cells) {
      draw_dust(group, p, own, in.fields + 3 * member * p.field_size(), work, image);
    } else {
      group.each(1, 3 * p.pixels(), [=](int, int k) { image[k] = 0; });
    }
  }
};

// Likewise. `d_flux` (batch) is null, or adds to the gradient of all the light in Stokes I.
struct DrawVjp {
  Plan p;
  Buffers d;
  Light d_light;
  const float *d_flux, *kept;
  int64_t kept_stride;

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t task, int64_t slot) const {
    const int64_t member = task / 2;
    const float *const own = kept + member * kept_stride, of_flux = d_flux ? d_flux[member] : 0;
    float *const d_values = d.values + member * p.values(), *const work =
                                                                d.work + slot * p.work_size();
    if (task % 2 == 0) {
      float* const in = d_light.analytic + member * kSpectra * p.points;
      if (d_flux) group.each(1, 1, [=](int, int) { in[0] += of_flux; });
      star_vjp(group, p, own, in, work, d_values);
      companions_vjp(group, p, own, in, d_values);
      group.each(1, p.gains - 1, [&, at = p.log_gains()](int, int k) {
        d_values[at + k] = d_light.gains[member * p.gains + k + 1] * expf(own[at + k]);
      });
    } else if (d_light.image) {
      dust_vjp(group, p, own, d_light.image + member * 3 * p.pixels(), of_flux, work,
               d.fields + 3 * member * p.field_size(), d_values);
    }
  }
};

// With `x`, the prior's own gradient is added.
struct ScaleVjp {
  Plan p;
  Buffers d;
  bool has_dust;
  const float *x, *centre;
  float* d_x;

  template <class Group>
  PIRATES_GROUP void operator()(Group group, int64_t member, int64_t) const {
    const int n = p.values(), features = p.features;
    const int64_t start = member * p.unknowns;
    float *const d_values = d.values + member * n, *const out = d_x + start;
    const float* const d_weights = d.weights + 3 * member * padded(features);
    group.each(has_dust ? 3 : 0, features, [=, to = d_values + p.weights()](int field, int k) {
      to[field * features + k] = d_weights[field * padded(features) + k];
    });
    group.each(1, n, [=, source = p.source, spread = p.prior + n](int, int k) {
      if (source[k] >= 0) out[source[k]] = spread[k] * d_values[k];
    });
    group.each(x ? 1 : 0, p.unknowns, [&](int, int k) {
      out[k] += 2 * (x[start + k] - (centre ? centre[start + k] : 0));
    });
  }
};

// Each method only measures its scratch memory if the arena has none.
template <class Runner>
struct Passes {
  const Plan& p;
  int64_t batch;
  Runner run;
  Arena& arena;
  Buffers buffers{p, batch, run.slots(2 * batch), arena};

  // From unknowns `x` to their light, and to what the backward pass needs in `kept`.
  void forward(const float* x, const Light& light, float* kept) const {
    if (!arena.memory) return;
    const int row = padded(p.features), field = p.field_size();
    const Tiles tiles{{buffers.weights, row, 1, p.basis, field, buffers.fields, field, p.features},
                      int(3 * batch),
                      field};
    run(batch, Scale{p, buffers, x, kept});
    if (p.cells) run(tiles.count(), tiles);
    run(2 * batch, Draw{p, buffers, light, kept});
  }

  // Members may share what was kept, with a stride of 0. The image's gradient is null if no unknown
  // is the dust's.
  void backward(const Light& d_light, const float* kept, int64_t kept_stride, float* d_x,
                const float* d_flux = nullptr, const float* x = nullptr,
                const float* centre = nullptr) const {
    if (!arena.memory) return;
    const int row = padded(p.features), field = p.field_size();
    const Tiles tiles{{buffers.fields, field, 1, p.basis_t, row, buffers.weights, row, field},
                      int(3 * batch),
                      p.features};
    run(2 * batch, DrawVjp{p, buffers, d_light, d_flux, kept, kept_stride});
    if (d_light.image) run(tiles.count(), tiles);
    run(batch, ScaleVjp{p, buffers, d_light.image != nullptr, x, centre, d_x});
  }

  // Both, through the observables and the likelihood. `observe` runs a pass of that kernel, whose
  // scratch has `room` elements.
  template <class Observe>
  void misfit(const observables::Plan<float>& seen, const Observe& observe, int64_t room,
              const Data& data, const float* x, float* values, float* d_x) const {
    const Light light{arena.take(batch * 3 * p.pixels()), arena.take(batch * kSpectra * p.points),
                      arena.take(batch * p.gains)};
    float *const kept = arena.take(batch * p.kept_size()), *const scratch = arena.take(room);
    float* const spectra = arena.take(batch * seen.spectrum_size());
    float* const outputs = arena.take(batch * seen.outputs);
    float* const d_outputs = arena.take(batch * seen.outputs);
    float *const d_gains = arena.take(batch * p.gains), *const d_flux = arena.take(batch);
    if (!arena.memory) return;
    forward(x, light, kept);
    observe({false, batch, light.image, outputs, spectra, light.analytic, scratch});
    run(batch, Likelihood{p, data, seen.terms, seen.fringes, x, spectra, light.gains,
                          seen.spectrum_size(), outputs, d_outputs, d_gains, d_flux, values});
    observe({true, batch, d_outputs, light.image, spectra, light.analytic, scratch});
    backward({p.cells ? light.image : nullptr, light.analytic, d_gains}, kept, p.kept_size(), d_x,
             d_flux, x, data.centre);
  }
};

// Does a job, and returns how many elements of scratch memory it takes.
template <class Runner, class Observe, class Room>
int64_t run_job(const Plan& p, const Job& job, Runner run, const Observe& observe,
                const Room& room) {
  Arena arena{job.scratch};
  const Passes<Runner> passes{p, job.batch, run, arena};
  if (job.data) {
    passes.misfit(*job.seen, observe, room(), *job.data, job.x, job.misfit, job.d_x);
  } else if (job.d_x) {
    passes.backward(job.light, job.kept, job.kept_stride, job.d_x);
  } else {
    passes.forward(job.x, job.light, job.kept);
  }
  return arena.size;
}

}  // namespace pirates::sky
