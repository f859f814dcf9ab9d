// The low-rank DFT of plan.h and its adjoint, for one image on one thread.
#pragma once

#include "common/simd.h"
#include "observables/plan.h"

namespace pirates::PIRATES_ISA {

constexpr int kPointTile = 64;
constexpr int kStrip = 64;  // columns folded at a time, so that they stay in the first cache

template <class T>
class Transform {
  using Plan = observables::Plan<T>;

 public:
  static int64_t work_size(const Plan& p) {
    const int64_t image =
        int64_t(p.rank_y) * observables::padded(p.columns) + 2 * (p.rows / 2 + 1) * kStrip;
    return image + 2 * kPointTile * (p.rank_y + observables::padded(p.rank_x));
  }

  Transform(const Plan& plan, T* work)
      : p_(plan),
        work_(work),
        half_(plan.rows / 2 + 1),
        width_(observables::padded(plan.columns)),
        core_row_(observables::padded(plan.rank_x)) {}

  // core = basis_y image basis_x^T. Rows are folded about the centre, which halves the work.
  void compress(const T* image, T* core) const {
    T *const even = work_, *const odd = even + half_ * kStrip, *const half = odd + half_ * kStrip;
    for (int x0 = 0; x0 < p_.columns; x0 += kStrip) {
      const int count = at_most(p_.columns - x0, kStrip), wide = observables::padded(count);
      for (int y = 0; y < half_; ++y) {
        const T* __restrict low = image + int64_t(y) * p_.columns + x0;
        T* __restrict sum = even + y * kStrip, * __restrict difference = odd + y * kStrip;
        if (has_mirror(y)) {
          const T* __restrict high = image + int64_t(mirror(y)) * p_.columns + x0;
          for (int x = 0; x < count; ++x)
            sum[x] = low[x] + high[x], difference[x] = low[x] - high[x];
        } else {
          for (int x = 0; x < count; ++x) sum[x] = difference[x] = low[x];
        }
        for (int x = count; x < wide; ++x) sum[x] = difference[x] = 0;
      }
      multiply<T>({p_.basis_y, p_.rows, 1, even, kStrip, half + x0, width_, half_}, p_.even_y,
                  wide);
      multiply<T>({p_.basis_y + p_.even_y * p_.rows, p_.rows, 1, odd, kStrip,
                   half + p_.even_y * width_ + x0, width_, half_},
                  p_.rank_y - p_.even_y, wide);
    }
    multiply<T>({half, width_, 1, p_.basis_x_t, core_row_, core, core_row_, p_.columns}, p_.rank_y,
                core_row_);
  }

  void compress_adjoint(const T* core, T* image) const {
    T *const even = work_, *const odd = even + half_ * kStrip, *const half = odd + half_ * kStrip;
    multiply<T>({core, core_row_, 1, p_.basis_x, width_, half, width_, p_.rank_x}, p_.rank_y,
                width_);
    for (int x0 = 0; x0 < p_.columns; x0 += kStrip) {
      const int count = at_most(p_.columns - x0, kStrip), wide = observables::padded(count);
      multiply<T>({p_.basis_y, 1, p_.rows, half + x0, width_, even, kStrip, p_.even_y}, half_,
                  wide);
      multiply<T>({p_.basis_y + p_.even_y * p_.rows, 1, p_.rows, half + p_.even_y * width_ + x0,
                   width_, odd, kStrip, p_.rank_y - p_.even_y},
                  half_, wide);
      for (int y = 0; y < half_; ++y) {
        const T* __restrict sum = even + y * kStrip, * __restrict difference = odd + y * kStrip;
        T* __restrict low = image + int64_t(y) * p_.columns + x0;
        for (int x = 0; x < count; ++x) low[x] = sum[x] + difference[x];
        if (!has_mirror(y)) continue;
        T* __restrict high = image + int64_t(mirror(y)) * p_.columns + x0;
        for (int x = 0; x < count; ++x) high[x] = sum[x] - difference[x];
      }
    }
  }

  // Points [begin, end) of the spectrum (2, points): cos cos - sin sin, and -(sin cos + cos sin).
  void evaluate(const T* core, int begin, int end, T* spectrum) const {
    using Vector = typename Simd<T>::Vector;
    T *const cosine = work_, *const sine = cosine + p_.rank_y * kPointTile;
    const int64_t n = p_.points;
    for (int m0 = begin; m0 < end; m0 += kPointTile) {
      const int count = at_most(end - m0, kPointTile);
      multiply<T>({core, core_row_, 1, p_.weights_x + m0, n, cosine, kPointTile, p_.even_x},
                  p_.rank_y, count);
      multiply<T>({core + p_.even_x, core_row_, 1, p_.weights_x + p_.even_x * n + m0, n, sine,
                   kPointTile, p_.rank_x - p_.even_x},
                  p_.rank_y, count);
      for (int m = 0; m < count; m += Simd<T>::kLanes) {
        Vector re = {}, im = {};
        for (int r = 0; r < p_.rank_y; ++r) {
          const Vector weight = *(const Vector*)(p_.weights_y + r * n + m0 + m);
          const Vector c = *(const Vector*)(cosine + r * kPointTile + m);
          const Vector s = *(const Vector*)(sine + r * kPointTile + m);
          re += weight * (r < p_.even_y ? c : -s);
          im -= weight * (r < p_.even_y ? s : c);
        }
        *(Vector*)(spectrum + m0 + m) = re;
        *(Vector*)(spectrum + n + m0 + m) = im;
      }
    }
  }

  // The share of points [begin, end) in the core's gradient.
  void evaluate_adjoint(const T* spectrum, int begin, int end, T* core) const {
    T *const even = work_, *const odd = even + kPointTile * core_row_;
    const int64_t n = p_.points;
    for (int m0 = begin; m0 < end; m0 += kPointTile) {
      const int count = at_most(end - m0, kPointTile), even_x = p_.even_x;
      for (int m = 0; m < count; ++m) {
        const T re = spectrum[m0 + m], im = spectrum[n + m0 + m];
        const T* __restrict weight = p_.weights_x_t + int64_t(m0 + m) * core_row_;
        T* __restrict to_even = even + m * core_row_, * __restrict to_odd = odd + m * core_row_;
        for (int s0 = 0; s0 < core_row_; s0 += observables::kPad) {
#pragma omp simd
          for (int k = 0; k < observables::kPad; ++k) {
            const int s = s0 + k;
            to_even[s] = weight[s] * (s < even_x ? re : -im);
            to_odd[s] = weight[s] * (s < even_x ? -im : -re);
          }
        }
      }
      multiply<T>({p_.weights_y + m0, n, 1, even, core_row_, core, core_row_, count, m0 > begin},
                  p_.even_y, core_row_);
      multiply<T>({p_.weights_y + p_.even_y * n + m0, n, 1, odd, core_row_,
                   core + p_.even_y * core_row_, core_row_, count, m0 > begin},
                  p_.rank_y - p_.even_y, core_row_);
    }
  }

  static int at_most(int value, int limit) { return value < limit ? value : limit; }

 private:
  int mirror(int y) const { return 2 * (half_ - 1) - y; }
  bool has_mirror(int y) const { return mirror(y) != y && mirror(y) < p_.rows; }

  const Plan& p_;
  T* const work_;
  const int half_, width_, core_row_;
};

}  // namespace pirates::PIRATES_ISA
