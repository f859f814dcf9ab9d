// The order of the CUDA kernels, and their scratch. The launcher is CUDA's or the CPU shim's.
#pragma once

#include <algorithm>

#include "facets/cuda_kernels.cuh"
#include "magnitude/cuda_kernels.cuh"

namespace pirates::facets {

struct CudaLayout {
  Work work;
  float* images[2];  // (batch, voxels): each blur reads one and writes the other
  int64_t bytes = 0;

  explicit CudaLayout(const Job& job) : work{} {
    Work& w = work;
    static_cast<Job&>(w) = job;
    w.coefficients = job.fields;
    for (int axis = 0; axis < 3; ++axis) {
      w.n[axis] = job.axes[axis].fft.length, w.coefficients *= job.axes[axis].terms;
    }
    w.lines = w.n[0] * w.n[1], w.voxels = w.lines * w.n[2];
    w.tile_rows = std::min(kMostRows, kMostVoxels / w.n[2]);
    w.tiles = cuda::blocks_for(w.lines, w.tile_rows),
    w.runs = cuda::blocks_for(w.voxels, kRunPixels);
    for (Complex** array : {&w.spectrum, &w.body}) *array = take<Complex>(w.voxels);
    for (float*& image : images) image = take<float>(w.voxels);
    w.sums = take<float>(3 * w.runs);
    w.parts = take<float>(int64_t(w.tiles) * w.parameters());
  }

 private:
  template <class T>
  T* take(int64_t count_each) {
    const uintptr_t address = uintptr_t(work.scratch) + bytes;
    bytes += work.batch * count_each * sizeof(T);
    return (T*)address;
  }
};

template <class Launch>
void run_job(const Job& job, const Launch& launch) {
  CudaLayout at(job);
  const Work& w = at.work;
  const int64_t tiles = w.batch * w.tiles, runs = w.batch * w.runs;
  const Launch tiled =
      launch.sharing(magnitude::SharedTile<float, false>::bytes(w.tile_rows * w.n[2]));
  const auto across = [&](auto inverse, int axis) {
    if (w.n[axis] == 1) return;
    magnitude::launch_across<decltype(inverse)::value>(
        launch, w.axes[axis].fft, magnitude::Ends<float>{w.spectrum, w.spectrum},
        w.batch * (axis ? w.n[0] : 1), w.n[2] * (axis ? 1 : w.n[1]));
  };
  float *&image = at.images[0], *&other = at.images[1];
  const auto blur_across = [&] {
    for (int axis : {0, 1}) {
      if (!w.reach || w.n[axis] == 1) continue;
      launch(blur, runs, w, axis, image, other);
      std::swap(image, other);
    }
  };

  magnitude::with_transform(w.axes[2].fft,
                            [&](auto fft) { tiled(generate<decltype(fft)>, tiles, w); });
  for (int axis : {1, 0}) across(std::false_type(), axis);
  launch(find_intensities, runs, w, image);
  blur_across();
  launch(find_ratios, runs, w, image, other);
  std::swap(image, other);
  blur_across();
  launch(compare, runs, w, image);
  for (int axis : {0, 1}) across(std::true_type(), axis);
  magnitude::with_transform(w.axes[2].fft,
                            [&](auto fft) { tiled(pull_back<decltype(fft)>, tiles, w); });
  launch(sum_gradients, w.batch * cuda::blocks_for(w.parameters(), kBlock), w);
}

}  // namespace pirates::facets
