// Runs the CUDA observables kernels on the shim, forward and then backward, on raw arrays in the
// working folder. Every array has its own allocation, so the address sanitiser sees overruns.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>

#include "cuda_shim.h"
#include "observables/cuda_passes.cuh"

using namespace pirates;

template <class T>
std::vector<T> read(const std::string& name) {
  std::vector<T> data(std::filesystem::file_size(name) / sizeof(T));
  std::ifstream(name, std::ios::binary).read((char*)data.data(), data.size() * sizeof(T));
  return data;
}

template <class T>
void write(const std::string& name, const std::vector<T>& data) {
  std::ofstream(name, std::ios::binary).write((const char*)data.data(), data.size() * sizeof(T));
}

template <class T>
void run() {
  std::vector<char> tables[observables::kTables];
  uintptr_t addresses[observables::kTables];
  for (int k = 0; k < observables::kTables; ++k) {
    tables[k] = read<char>("table" + std::to_string(k));
    addresses[k] = uintptr_t(tables[k].data());
  }
  const observables::Plan<T> plan(read<observables::Shape>("shape")[0], addresses);
  const auto images = read<T>("images"), cotangent = read<T>("cotangent");
  const int64_t batch = cotangent.size() / plan.outputs;
  // Anything that is read before it is written spoils the result.
  std::vector<T> values(cotangent.size(), NAN), gradient(images.size(), NAN);
  std::vector<T> spectrum(batch * plan.spectrum_size(), NAN);
  for (const bool backward : {false, true}) {
    std::vector<T> scratch(cuda::Layout<T>(plan, batch).size, NAN);
    cuda::run_pass<T>(plan,
                      {backward, batch, (backward ? cotangent : images).data(),
                       (backward ? gradient : values).data(), spectrum.data(), scratch.data()},
                      ShimLaunch{cuda::kBlock});
  }
  write("values", values);
  write("gradient", gradient);
}

int main(int, char** arguments) {
  std::string(arguments[1]) == "float64" ? run<double>() : run<float>();
}
