// The CUDA kernels. They hold no launch syntax, so a CPU shim can run them as they are.
// Blocks are one-dimensional grids of kBlock threads, and no sum uses atomics: results repeat.
#pragma once

#include "common/cuda_block.cuh"
#include "observables/fringes.h"

namespace pirates::cuda {

using observables::padded;
using observables::Plan;

constexpr int kTile = 16;
static_assert(kTile * kTile == kBlock);
constexpr int kLanes = 32, kSlices = kBlock / kLanes;
constexpr int kSpreadRange = 512;  // fewest points that one block of spread_points sums

PIRATES_SHARED int64_t blocks_for(int64_t count, int per_block) {
  return (count + per_block - 1) / per_block;
}

template <class T>
struct Matrices {
  T* data;
  int64_t item, row;  // strides; columns are contiguous
};

// c = a b for each item, in tiles. `a_column` lets a be read transposed.
template <class T>
__global__ void multiply(Matrices<const T> a, int64_t a_column, Matrices<const T> b, Matrices<T> c,
                         int rows, int columns, int depth) {
  __shared__ T tile_a[kTile][kTile + 1], tile_b[kTile][kTile];
  const int x = threadIdx.x % kTile, y = threadIdx.x / kTile;
  const int across = blocks_for(columns, kTile), down = blocks_for(rows, kTile);
  const int64_t item = blockIdx.x / (across * down);
  const int column = blockIdx.x % across * kTile + x, row = blockIdx.x / across % down * kTile + y;
  T sum = 0;
  for (int k = 0; k < depth; k += kTile) {
    tile_a[y][x] =
        row < rows && k + x < depth ? a.data[item * a.item + row * a.row + (k + x) * a_column] : 0;
    tile_b[y][x] =
        column < columns && k + y < depth ? b.data[item * b.item + (k + y) * b.row + column] : 0;
    __syncthreads();
    for (int j = 0; j < kTile; ++j) sum += tile_a[y][j] * tile_b[j][x];
    __syncthreads();
  }
  if (row < rows && column < columns) c.data[item * c.item + row * c.row + column] = sum;
}

// A block takes kLanes points of one image; its warps share out the rows of the core.
template <class T>
__global__ void evaluate_points(Plan<T> p, const T* cores, const T* analytic, T* spectra) {
  __shared__ T parts[2][kSlices][kLanes];
  const int lane = threadIdx.x % kLanes, slice = threadIdx.x / kLanes;
  const int groups = blocks_for(p.points, kLanes);
  const int64_t image = blockIdx.x / groups, n = p.points;
  const int point = blockIdx.x % groups * kLanes + lane;
  T re = 0, im = 0;
  for (int r = slice; point < n && r < p.rank_y; r += kSlices) {
    const T* row = cores + image * p.core_size() + r * padded(p.rank_x);
    T cosine = 0, sine = 0;
    for (int s = 0; s < p.even_x; ++s) cosine += row[s] * p.weights_x[s * n + point];
    for (int s = p.even_x; s < p.rank_x; ++s) sine += row[s] * p.weights_x[s * n + point];
    const T weight = p.weights_y[r * n + point];
    re += weight * (r < p.even_y ? cosine : -sine);
    im -= weight * (r < p.even_y ? sine : cosine);
  }
  parts[0][slice][lane] = re;
  parts[1][slice][lane] = im;
  __syncthreads();
  if (slice < 2 && point < n) {
    const int64_t at = (2 * image + slice) * n + point;
    T sum = analytic ? analytic[at] : 0;
    for (int k = 0; k < kSlices; ++k) sum += parts[slice][k][lane];
    spectra[at] = sum;
  }
}

template <int Planes, class T>
__global__ void measure_fringes(Plan<T> p, const T* spectra, T* values) {
  const int groups = blocks_for(p.fringes, kBlock);
  const int64_t item = blockIdx.x / groups;
  const int fringe = blockIdx.x % groups * kBlock + threadIdx.x;
  T* const own = values + item * p.values_size();
  if (fringe == 0) own[p.values_size() - 1] = 0;
  if (fringe < p.fringes) {
    observables::measure<Planes>(p, spectra + item * p.spectrum_size(), fringe, own);
  }
}

template <class T>
__global__ void assemble_outputs(Plan<T> p, const T* values, T* out) {
  const int groups = blocks_for(p.outputs, kBlock);
  const int64_t item = blockIdx.x / groups;
  const int output = blockIdx.x % groups * kBlock + threadIdx.x;
  if (output < p.outputs) {
    out[item * p.outputs + output] =
        observables::assemble(p, values + item * p.values_size(), output);
  }
}

// Writes the spectra's gradient, and this block's share of the fluxes' gradient to `d_flux`
// (batch, planes, blocks).
template <int Planes, class T>
__global__ void measure_points_vjp(Plan<T> p, const T* spectra, const T* gradient, T* d_spectra,
                                   T* d_flux) {
  __shared__ T parts[Planes][kBlock];
  const int groups = blocks_for(p.points, kBlock), group = blockIdx.x % groups;
  const int64_t item = blockIdx.x / groups;
  const int thread = threadIdx.x, point = group * kBlock + thread;
  T at_point[2 * Planes] = {}, at_zero[Planes] = {};
  if (point < p.points) {
    observables::measure_vjp<Planes>(p, spectra + item * p.spectrum_size(),
                                     gradient + item * p.outputs, point, at_point, at_zero);
    for (int k = 0; k < 2 * Planes; ++k) {
      d_spectra[(2 * Planes * item + k) * p.points + point] = at_point[k];
    }
  }
  for (int plane = 0; plane < Planes; ++plane) parts[plane][thread] = at_zero[plane];
  for (int half = kBlock / 2; half > 0; half /= 2) {
    __syncthreads();
    for (int plane = 0; thread < half && plane < Planes; ++plane) {
      parts[plane][thread] += parts[plane][thread + half];
    }
  }
  for (int plane = 0; thread == 0 && plane < Planes; ++plane) {
    d_flux[(item * Planes + plane) * groups + group] = parts[plane][0];
  }
}

// Completes the spectra's gradient, as that of the analytic spectra: a flux is point 0.
template <class T>
__global__ void add_flux_gradient(Plan<T> p, const T* d_flux, T* d_spectra, int64_t images) {
  const int64_t image = int64_t(blockIdx.x) * kBlock + threadIdx.x;
  const int groups = blocks_for(p.points, kBlock);
  for (int group = 0; image < images && group < groups; ++group) {
    d_spectra[2 * image * p.points] += d_flux[image * groups + group];
  }
}

// The adjoint of evaluate_points. A block sums one range of points into one tile of a core in
// `cores` (ranges, images, rank_y, padded rank_x).
template <class T>
__global__ void spread_points(Plan<T> p, const T* d_spectra, const T* d_flux, T* cores,
                              int64_t images, int range_length) {
  __shared__ T tile_y[kTile][kTile + 1], tile_x[2][kTile][kTile];
  const int x = threadIdx.x % kTile, y = threadIdx.x / kTile, core_row = padded(p.rank_x);
  const int across = core_row / kTile, down = blocks_for(p.rank_y, kTile);
  const int s = blockIdx.x % across * kTile + x, r = blockIdx.x / across % down * kTile + y;
  const int64_t core = blockIdx.x / (across * down), image = core % images, n = p.points;
  const int64_t begin = core / images * range_length;
  T sum = 0;
  for (int64_t m = begin; m < n && m < begin + range_length; m += kTile) {
    T re = d_spectra[2 * image * n + m + y];
    const T im = d_spectra[(2 * image + 1) * n + m + y];
    if (m + y == 0) {
      const int groups = blocks_for(n, kBlock);
      for (int group = 0; group < groups; ++group) re += d_flux[image * groups + group];
    }
    const T weight = p.weights_x_t[(m + y) * core_row + s];
    tile_x[0][y][x] = weight * (s < p.even_x ? re : -im);
    tile_x[1][y][x] = weight * (s < p.even_x ? -im : -re);
    tile_y[y][x] = r < p.rank_y ? p.weights_y[r * n + m + x] : 0;
    __syncthreads();
    for (int j = 0; j < kTile; ++j) sum += tile_y[y][j] * tile_x[r >= p.even_y][j][x];
    __syncthreads();
  }
  if (r < p.rank_y) cores[core * p.core_size() + r * core_row + s] = sum;
}

// Adds `parts` arrays of `size` elements into the first.
template <class T>
__global__ void sum_parts(T* data, int64_t size, int parts) {
  const int64_t k = int64_t(blockIdx.x) * kBlock + threadIdx.x;
  if (k >= size) return;
  T sum = 0;
  for (int part = 0; part < parts; ++part) sum += data[part * size + k];
  data[k] = sum;
}

}  // namespace pirates::cuda
