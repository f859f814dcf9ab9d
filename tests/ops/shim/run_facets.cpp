// Runs the CUDA facets kernels on the shim.
#include <array>

#include "cuda_shim.h"
#include "facets/cuda_passes.cuh"
#include "files.h"

using namespace pirates;

int main() {
  facets::Job job{};
  std::vector<facets::Complex> roots[3];
  std::vector<int32_t> orders[3];
  std::vector<float> bases[3];
  for (int k = 0; k < 3; ++k) {
    const std::string name = "axis" + std::to_string(k);
    roots[k] = read<facets::Complex>(name + "table0");
    orders[k] = read<int32_t>(name + "table1"), bases[k] = read<float>(name + "table2");
    const std::array<uintptr_t, 3> tables{uintptr_t(roots[k].data())};
    job.axes[k] = {magnitude::Axis<float>::from(read<int>(name), tables), orders[k].data(),
                   bases[k].data(), int(bases[k].size() / orders[k].size())};
  }
  const auto n = read<int>("sizes");
  const auto exponents = read<float>("exponents"), series = read<float>("series");
  const auto weights = read<float>("weights"), amplitudes = read<float>("amplitudes");
  const auto taps = read<float>("taps");
  // Anything that is read before it is written spoils the result.
  std::vector<float> loss(n[0], NAN), d_exponents(exponents.size(), NAN),
      d_series(series.size(), NAN);
  job.batch = n[0], job.planes = n[1], job.fields = n[2];
  job.exponents = exponents.data(), job.series = series.data();
  job.weights = weights.data(), job.amplitudes = amplitudes.data();
  job.taps = taps.data(), job.reach = taps.size() - 1, job.floor = read<float>("floor")[0];
  job.loss = loss.data();
  job.exponents_gradient = d_exponents.data(), job.series_gradient = d_series.data();
  std::vector<float> scratch(facets::CudaLayout(job).bytes / sizeof(float), NAN);
  job.scratch = scratch.data();
  cuda::filling_blocks = 1;
  facets::run_job(job, ShimLaunch{cuda::kBlock});
  write("loss", loss);
  write("d_exponents", d_exponents);
  write("d_series", d_series);
}
