// The order of the CUDA kernels and the layout of their scratch memory. `launch(kernel, blocks,
// arguments...)` starts one kernel, on a GPU or on the CPU shim.
#pragma once

#include "observables/cuda_kernels.cuh"

namespace pirates::cuda {

template <class T>
struct Layout {
  Layout(const Plan<T>& p, int64_t batch) : images(batch * p.planes) {
    // Points are split into ranges only as far as it takes to fill the device.
    const int64_t wanted = blocks_for(128, images < 128 ? images : 128);
    const int64_t length = padded(blocks_for(p.points, wanted));
    range_length = length < kSpreadRange ? kSpreadRange : length;
    ranges = blocks_for(p.points, range_length);
    cores = images * p.rank_y * p.columns;
    values = cores + ranges * images * p.core_size();
    d_spectra = values + batch * p.values_size();
    d_flux = d_spectra + batch * p.spectrum_size();
    size = d_flux + images * blocks_for(p.points, kBlock);
  }
  int64_t images;
  int range_length, ranges;
  int64_t cores, values, d_spectra, d_flux, size;  // offsets; the half-transformed images lead
};

template <int Planes, class T, class Launch>
void run_planes(const Plan<T>& p, const observables::Pass<T>& pass, const Launch& launch) {
  const Layout<T> at(p, pass.batch);
  T *const half = pass.scratch, *const cores = half + at.cores, *const values = half + at.values;
  T *const d_spectra = pass.analytic ? pass.analytic : half + at.d_spectra, *const d_flux =
                                                                                half + at.d_flux;
  const int core_row = padded(p.rank_x);
  const int64_t half_size = int64_t(p.rank_y) * p.columns;
  const auto tiles = [&](int rows, int columns) {
    return at.images * blocks_for(rows, kTile) * blocks_for(columns, kTile);
  };
  const auto product = [&](Matrices<const T> a, int64_t a_column, Matrices<const T> b,
                           Matrices<T> c, int rows, int columns, int depth) {
    launch(multiply<T>, tiles(rows, columns), a, a_column, b, c, rows, columns, depth);
  };
  if (!pass.backward) {
    product({p.basis_y, 0, p.rows}, 1, {pass.in, p.pixels(), p.columns},
            {half, half_size, p.columns}, p.rank_y, p.columns, p.rows);
    product({half, half_size, p.columns}, 1, {p.basis_x_t, 0, core_row},
            {cores, p.core_size(), core_row}, p.rank_y, p.rank_x, p.columns);
    launch(evaluate_points<T>, at.images * blocks_for(p.points, kLanes), p, cores, pass.analytic,
           pass.spectrum);
    launch(measure_fringes<Planes, T>, pass.batch * blocks_for(p.fringes, kBlock), p, pass.spectrum,
           values);
    launch(assemble_outputs<T>, pass.batch * blocks_for(p.outputs, kBlock), p, values, pass.out);
    return;
  }
  launch(measure_points_vjp<Planes, T>, pass.batch * blocks_for(p.points, kBlock), p, pass.spectrum,
         pass.in, d_spectra, d_flux);
  launch(spread_points<T>, at.ranges * tiles(p.rank_y, core_row), p, d_spectra, d_flux, cores,
         at.images, at.range_length);
  if (pass.analytic) {
    launch(add_flux_gradient<T>, blocks_for(at.images, kBlock), p, d_flux, d_spectra, at.images);
  }
  if (at.ranges > 1) {
    const int64_t size = at.images * p.core_size();
    launch(sum_parts<T>, blocks_for(size, kBlock), cores, size, at.ranges);
  }
  product({cores, p.core_size(), core_row}, 1, {p.basis_x, 0, padded(p.columns)},
          {half, half_size, p.columns}, p.rank_y, p.columns, p.rank_x);
  product({p.basis_y, 0, 1}, p.rows, {half, half_size, p.columns},
          {pass.out, p.pixels(), p.columns}, p.rows, p.columns, p.rank_y);
}

template <class T, class Launch>
void run_pass(const Plan<T>& plan, const observables::Pass<T>& pass, const Launch& launch) {
  plan.planes == 3 ? run_planes<3>(plan, pass, launch) : run_planes<1>(plan, pass, launch);
}

}  // namespace pirates::cuda
