// Vectors of the widest registers of this translation unit, and a matrix product made of them.
// Include it only in files built once per instruction set, which PIRATES_ISA names.
#pragma once

#include <cstdint>

namespace pirates::PIRATES_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kTileVectors = 4;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kTileVectors = 2;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kTileVectors = 4;
#else
constexpr int kVectorBytes = 16, kTileVectors = 2;
#endif
constexpr int kTileRows = 6;

template <class T>
struct Simd {
  typedef T Vector __attribute__((vector_size(kVectorBytes), aligned(sizeof(T)), may_alias));
  static constexpr int kLanes = kVectorBytes / sizeof(T);
};

// c = a b, or c += a b. Rows of b and c are contiguous; a has any strides.
template <class T>
struct Product {
  const T* a;
  int64_t a_row, a_column;
  const T* b;
  int64_t b_row;
  T* c;
  int64_t c_row;
  int depth;
  bool add = false;
};

template <class T, int Rows, int Vectors>
inline void multiply_tile(const Product<T>& p, int row, int column, int rows, int vectors) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_tile<T, Rows - 1, Vectors>(p, row, column, rows, vectors);
  }
  if constexpr (Vectors > 1) {
    if (vectors < Vectors)
      return multiply_tile<T, Rows, Vectors - 1>(p, row, column, rows, vectors);
  }
  using Vector = typename Simd<T>::Vector;
  const T *a = p.a + row * p.a_row, *b = p.b + column;
  T* const c = p.c + row * p.c_row + column;
  const int64_t a_row = p.a_row, c_row = p.c_row;
  const bool add = p.add;
  Vector sum[Rows][Vectors] = {};
  for (int k = 0; k < p.depth; ++k, a += p.a_column, b += p.b_row) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) sum[r][v] += a[r * a_row] * ((const Vector*)b)[v];
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    Vector* const out = (Vector*)(c + r * c_row);
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) out[v] = add ? out[v] + sum[r][v] : sum[r][v];
  }
}

// `columns` is a whole number of vectors.
template <class T>
void multiply(const Product<T>& p, int rows, int columns) {
  constexpr int kLanes = Simd<T>::kLanes;
  for (int column = 0; column < columns; column += kTileVectors * kLanes) {
    for (int row = 0; row < rows; row += kTileRows) {
      multiply_tile<T, kTileRows, kTileVectors>(p, row, column, rows - row,
                                                (columns - column) / kLanes);
    }
  }
}

}  // namespace pirates::PIRATES_ISA
