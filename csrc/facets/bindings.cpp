// The facets kernel's entry points. They take raw addresses, which pirates_fast.ops has checked.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "common/instruction_sets.h"
#include "facets/job.h"

namespace py = pybind11;

namespace pirates::facets {
namespace {

// The numbers of magnitude::Axis; the addresses of the roots, order and basis; the terms.
using AxisTables = std::tuple<std::vector<int>, std::array<uintptr_t, 3>, int>;

Axis axis_of(const AxisTables& tables) {
  const auto& [numbers, at, terms] = tables;
  return {magnitude::Axis<float>::from(numbers, std::array<uintptr_t, 3>{at[0], 0, 0}),
          (const int32_t*)at[1], (const float*)at[2], terms};
}

struct Kernel {
  Kernel(const std::string& backend, const std::array<AxisTables, 3>& axes) {
    auto sets = instruction_sets();
#ifdef PIRATES_CUDA
    sets.push_back("cuda");
    if (backend == "cuda") bytes = cuda::facets_scratch_bytes, loss = cuda::facets_loss;
#endif
    if (std::find(sets.begin(), sets.end(), backend) == sets.end()) {
      throw py::value_error("no back end " + backend + " on this machine");
    }
#ifdef PIRATES_X86
    if (backend == "avx2") bytes = avx2::facets_scratch_bytes, loss = avx2::facets_loss;
    if (backend == "avx512") bytes = avx512::facets_scratch_bytes, loss = avx512::facets_loss;
#endif
    for (int k = 0; k < 3; ++k) plan.axes[k] = axis_of(axes[k]);
  }

  Job job(int64_t batch, int planes, int fields) const {
    Job job = plan;
    job.batch = batch, job.planes = planes, job.fields = fields;
    return job;
  }

  int64_t scratch_bytes(int64_t batch, int planes, int fields, uintptr_t context) const {
    return bytes(job(batch, planes, fields), context);
  }

  void run(int64_t batch, int planes, int fields, const std::array<uintptr_t, 9>& at, int reach,
           float floor, uintptr_t context) const {
    Job j = job(batch, planes, fields);
    j.exponents = (const float*)at[0], j.series = (const float*)at[1];
    j.weights = (const float*)at[2], j.amplitudes = (const float*)at[3];
    j.taps = (const float*)at[4], j.reach = reach, j.floor = floor;
    j.loss = (float*)at[5], j.exponents_gradient = (float*)at[6];
    j.series_gradient = (float*)at[7], j.scratch = (void*)at[8];
    loss(j, context);
  }

  Job plan{};
  int64_t (*bytes)(const Job&, uintptr_t) = baseline::facets_scratch_bytes;
  void (*loss)(const Job&, uintptr_t) = baseline::facets_loss;
};

}  // namespace

void bind(py::module_& module) {
  module.attr("FACETS_LIMITS") = py::make_tuple(kMaxPlanes, kMaxTerms, kMaxSide);
  py::class_<Kernel>(module, "FacetsKernel")
      .def(py::init<const std::string&, const std::array<AxisTables, 3>&>())
      .def("scratch_bytes", &Kernel::scratch_bytes)
      .def("run", &Kernel::run, py::call_guard<py::gil_scoped_release>());
}

}  // namespace pirates::facets
