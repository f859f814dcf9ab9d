// Runs the CUDA sky and BFGS kernels on the shim: a few trials of a descent.
#include <cmath>

#include "cuda_shim.h"
#include "files.h"
// The shim comes first.
#include "bfgs/step.h"
#include "sky/cuda_passes.cuh"

using namespace pirates;

// The addresses of the files that have this name and a number; null for an empty one.
template <class Addresses>
Addresses read_all(const std::string& name, std::vector<std::vector<char>>& kept) {
  std::array<uintptr_t, sizeof(Addresses) / sizeof(uintptr_t)> addresses;
  for (size_t k = 0; k < addresses.size(); ++k) {
    addresses[k] = uintptr_t(kept.emplace_back(read<char>(name + std::to_string(k))).data());
  }
  return same_bits<Addresses>(addresses);
}

int main(int, char** arguments) {
  std::vector<std::vector<char>> kept;
  const sky::Plan plan{read<sky::Shape>("shape")[0], read_all<sky::Tables>("table", kept),
                       read<sky::DustConstants>("constants")[0]};
  const auto tables = read_all<std::array<uintptr_t, observables::kTables>>("seen", kept);
  const observables::Plan<float> seen(read<observables::Shape>("seen_shape")[0], tables.data());
  const auto counts = read<int>("counts");
  const auto numbers = read<float>("numbers");
  const sky::Data data{read_all<sky::DataTables>("data", kept), counts[0], counts[1], numbers[0],
                       numbers[1]};
  auto trials = read<float>("x"), points = trials;
  const int size = plan.unknowns, batch = trials.size() / size, memory = 2;
  // Anything that is read before it is written spoils the result.
  std::vector<float> misfit(batch, NAN), d_x(batch * size, NAN), scaled = d_x;
  std::vector<float> gradients(batch * size), directions = gradients;
  std::vector<float> history(batch * memory * 2 * size, NAN);
  std::vector<bfgs::Status> statuses(batch, {0, 1, 0, 0, -1, 0, 0});
  const bfgs::Step step{{statuses.data(), points.data(), gradients.data(), directions.data(),
                         trials.data(), history.data(), misfit.data(), d_x.data(), scaled.data()},
                        size,
                        memory,
                        read<bfgs::Settings>("settings")[0]};
  const ShimLaunch launch{cuda::kBlock};
  sky::Job job{batch, trials.data(), d_x.data(), misfit.data(), {}, nullptr,
               0,     &seen,         &data,      nullptr};
  std::vector<float> scratch(cuda::launch_sky(plan, job, launch), NAN);
  job.scratch = scratch.data();
  cuda::launch_sky(plan, job, launch);
  write("misfit", misfit);
  write("d_x", d_x);
  // The cost is now that of a bowl, whose lowest point is at zero.
  for (int trial = std::stoi(arguments[1]); trial > 0; --trial) {
    misfit.assign(batch, 0);
    for (int k = 0; k < batch * size; ++k) {
      d_x[k] = scaled[k] = (1 + k % size % 7) * trials[k];
      misfit[k / size] += d_x[k] * trials[k] / 2;
    }
    cuda::Runner<ShimLaunch>{launch}(batch, step);
  }
  write("trials", trials);
}
