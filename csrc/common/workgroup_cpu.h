// The CPU's side of workgroup.h. Include it only in files built once per instruction set.
#pragma once

#include "common/parallel.h"
#include "common/simd.h"
#include "common/workgroup.h"

namespace pirates::PIRATES_ISA {

struct Workgroup {
  template <class Body>
  [[gnu::flatten]] void each(int rows, int columns, const Body body) const {
    for (int row = 0; row < rows; ++row) {
#pragma omp simd
      for (int column = 0; column < columns; ++column) body(row, column);
    }
  }

  template <class Body>
  [[gnu::flatten]] Sums sums(int rows, int columns, const Body body) const {
    constexpr int kWide = 16;
    float a[kWide] = {}, b[kWide] = {}, c[kWide] = {};
    for (int row = 0; row < rows; ++row) {
      int start = 0;
      for (; start + kWide <= columns; start += kWide) {
#pragma omp simd
        for (int k = 0; k < kWide; ++k) add(body, row, start + k, a[k], b[k], c[k]);
      }
      for (int k = 0; start + k < columns; ++k) add(body, row, start + k, a[k], b[k], c[k]);
    }
    float first = 0, second = 0, third = 0;
#pragma omp simd reduction(+ : first, second, third)
    for (int k = 0; k < kWide; ++k) first += a[k], second += b[k], third += c[k];
    return {first, second, third};
  }

  void product(const MatrixProduct& p, int rows, int columns) const {
    constexpr int kLanes = Simd<float>::kLanes;
    multiply<float>({p.a, p.a_row, p.a_column, p.b, p.b_row, p.c, p.c_row, p.depth, p.add}, rows,
                    (columns + kLanes - 1) / kLanes * kLanes);
  }

  void wait() const {}

 private:
  // GCC gives a struct that is declared in a SIMD loop a copy for each lane, and cannot vectorise.
  template <class Body>
  static void add(const Body& body, int row, int column, float& a, float& b, float& c) {
    const Sums term = body(row, column);
    a += term.first, b += term.second, c += term.third;
  }
};

struct Runner {
  int threads;

  int64_t slots(int64_t) const { return threads; }

  template <class Stage>
  void operator()(int64_t tasks, const Stage& stage) const {
    parallel_for(tasks, threads, [&](int64_t task, int slot) { stage(Workgroup(), task, slot); });
  }
};

}  // namespace pirates::PIRATES_ISA
