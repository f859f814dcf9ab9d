// The extension module. It takes raw addresses, which pirates_fast.ops has checked and owns.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/cuda_status.h"
#include "common/instruction_sets.h"
#include "observables/backends.h"
#include "scattering/transfer.h"

namespace py = pybind11;
using namespace pirates;

namespace {

using Tables = std::array<uintptr_t, observables::kTables>;

// One plan on one back end in one precision.
struct ObservablesKernel {
  virtual ~ObservablesKernel() = default;
  virtual int64_t scratch_size(int64_t batch, uintptr_t context) const = 0;
  virtual void run(bool backward, int64_t batch, uintptr_t in, uintptr_t out, uintptr_t spectrum,
                   uintptr_t scratch, uintptr_t context) const = 0;
};

template <template <class> class Backend, class T>
struct KernelOn : ObservablesKernel {
  KernelOn(const observables::Shape& shape, const Tables& tables) : plan(shape, tables.data()) {}
  int64_t scratch_size(int64_t batch, uintptr_t context) const override {
    return Backend<T>::scratch_size(plan, batch, context);
  }
  void run(bool backward, int64_t batch, uintptr_t in, uintptr_t out, uintptr_t spectrum,
           uintptr_t scratch, uintptr_t context) const override {
    Backend<T>::run(plan, {backward, batch, (const T*)in, (T*)out, (T*)spectrum, (T*)scratch},
                    context);
  }
  observables::Plan<T> plan;
};

template <class T>
std::unique_ptr<ObservablesKernel> make_kernel(const std::string& backend,
                                               const observables::Shape& shape,
                                               const Tables& tables) {
#ifdef PIRATES_CUDA
  if (backend == "cuda") return std::make_unique<KernelOn<cuda::Observables, T>>(shape, tables);
#endif
  const auto sets = instruction_sets();
  if (std::find(sets.begin(), sets.end(), backend) == sets.end()) {
    throw py::value_error("no back end " + backend + " on this machine");
  }
#ifdef PIRATES_X86
  if (backend == "avx512") return std::make_unique<KernelOn<avx512::Observables, T>>(shape, tables);
  if (backend == "avx2") return std::make_unique<KernelOn<avx2::Observables, T>>(shape, tables);
#endif
  return std::make_unique<KernelOn<baseline::Observables, T>>(shape, tables);
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  using NoGil = py::call_guard<py::gil_scoped_release>;
  module.attr("PAD") = observables::kPad;
  module.attr("MAX_VIEWS") = scattering::kMaxViews;
  module.def("instruction_sets", instruction_sets);
#ifdef PIRATES_CUDA
  module.def("why_no_cuda", cuda::why_unusable);
#else
  module.def("why_no_cuda", [] { return "built without nvcc"; });
#endif

  py::class_<ObservablesKernel>(module, "ObservablesKernel")
      .def(py::init([](const std::string& backend, bool double_precision, std::array<int, 10> n,
                       const Tables& tables) {
        const observables::Shape shape{n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9]};
        return (double_precision ? make_kernel<double> : make_kernel<float>)(backend, shape,
                                                                             tables);
      }))
      .def("scratch_size", &ObservablesKernel::scratch_size)
      .def("run", &ObservablesKernel::run, NoGil());

  module.def(
      "render",
      [](uintptr_t extinction, int size, float star_radius, float albedo, uintptr_t phase_table,
         int phase_bins, int views, int image_size, int64_t rays, int64_t packets, uint64_t seed,
         int threads, uintptr_t star, uintptr_t scattered) {
        scattering::render({(const float*)extinction, size, star_radius, albedo,
                            (const float*)phase_table, phase_bins},
                           {views, image_size, rays, packets, seed, threads}, (float*)star,
                           (float*)scattered);
      },
      NoGil());
}
