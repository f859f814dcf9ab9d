// The CPU back end, built once per instruction set.
//
// A batch that can occupy every thread gives each thread whole cubes, which then stay in its
// cache. A smaller one is taken cube by cube, and each stage is split among the threads by plane
// and by range of points. The ranges depend on the plan alone, so both ways sum in the same order.
#include "common/parallel.h"
#include "observables/backends.h"
#include "observables/cpu_transform.h"
#include "observables/fringes.h"

namespace pirates::PIRATES_ISA {
namespace {

using namespace observables;

constexpr int kMinRange = 1024, kMaxRanges = 32;
constexpr int64_t kMinThreadedWork = 1 << 21;  // multiply-adds that repay waking the threads

// Splits [0, count) into nearly equal ranges of whole point tiles.
struct Ranges {
  explicit Ranges(int total) : total(total) {
    const int even = (total + kMaxRanges - 1) / kMaxRanges;
    length = even < kMinRange ? kMinRange : (even + kPointTile - 1) / kPointTile * kPointTile;
    count = (total + length - 1) / length;
  }
  int begin(int range) const { return range * length; }
  int end(int range) const { return range + 1 < count ? (range + 1) * length : total; }
  bool is_short() const { return count <= 4; }  // for threads, if each element is a few operations
  int total, length, count;
};

template <class T>
class Cube {
 public:
  static int64_t scratch_size(const Plan<T>& p, int threads) {
    return cores_size(p) + shared_size(p) + threads * Transform<T>::work_size(p);
  }

  Cube(const Plan<T>& plan, T* scratch, int threads)
      : p_(plan),
        threads_(threads),
        points_(plan.points),
        cores_(scratch),
        shared_(cores_ + cores_size(plan)),
        work_(shared_ + shared_size(plan)) {}

  template <int Planes>
  void forward(const T* images, const T* analytic, T* spectrum, T* out) const {
    const auto compress = [&](int64_t plane, int thread) {
      transform(thread).compress(images + plane * p_.pixels(), core(plane, 0));
    };
    const auto evaluate = [&](int64_t task, int thread) {
      const int plane = task / points_.count, range = task % points_.count;
      transform(thread).evaluate(core(plane, 0), points_.begin(range), points_.end(range),
                                 spectrum + 2 * int64_t(plane) * p_.points);
    };
    in_turn(Planes, compress, Planes * points_.count, evaluate);
    if (analytic) {
      for (int64_t k = 0; k < p_.spectrum_size(); ++k) spectrum[k] += analytic[k];
    }
    T* const values = shared_;
    values[p_.values_size() - 1] = 0;
    const Ranges fringes(p_.fringes), outputs(p_.outputs);
    parallel_for(fringes.count, fringes.is_short() ? 1 : threads_, [&](int64_t range, int) {
      const Plan<T> p = p_;
      const int end = fringes.end(range);
#pragma omp simd
      for (int k = fringes.begin(range); k < end; ++k) measure<Planes>(p, spectrum, k, values);
    });
    parallel_for(outputs.count, outputs.is_short() ? 1 : threads_, [&](int64_t range, int) {
      const Plan<T> p = p_;
      const int end = outputs.end(range);
#pragma omp simd
      for (int k = outputs.begin(range); k < end; ++k) out[k] = assemble(p, values, k);
    });
  }

  template <int Planes>
  void backward(const T* gradient, const T* spectrum, T* d_analytic, T* images) const {
    T* const d_spectrum = d_analytic ? d_analytic : shared_;
    const int64_t n = p_.points;
    T d_flux[kMaxRanges][Planes];
    parallel_for(points_.count, threads_, [&](int64_t range, int) {
      T at_zero[Planes] = {};
      for (int point = points_.begin(range); point < points_.end(range); ++point) {
        T at_point[2 * Planes] = {};
        measure_vjp<Planes>(p_, spectrum, gradient, point, at_point, at_zero);
        for (int k = 0; k < 2 * Planes; ++k) d_spectrum[k * n + point] = at_point[k];
      }
      for (int plane = 0; plane < Planes; ++plane) d_flux[range][plane] = at_zero[plane];
    });
    for (int range = 0; range < points_.count; ++range) {
      for (int plane = 0; plane < Planes; ++plane)
        d_spectrum[2 * plane * n] += d_flux[range][plane];
    }
    const auto spread = [&](int64_t task, int thread) {
      const int plane = task / points_.count, range = task % points_.count;
      transform(thread).evaluate_adjoint(d_spectrum + 2 * plane * n, points_.begin(range),
                                         points_.end(range), core(plane, range));
    };
    const auto expand = [&](int64_t plane, int thread) {
      T* const total = core(plane, 0);
      for (int range = 1; range < points_.count; ++range) {
        const T* const part = core(plane, range);
        for (int64_t k = 0; k < p_.core_size(); ++k) total[k] += part[k];
      }
      transform(thread).compress_adjoint(total, images + plane * p_.pixels());
    };
    in_turn(Planes * points_.count, spread, Planes, expand);
  }

 private:
  // Two stages. With one range of points both have a task for each plane, and no thread need wait.
  template <class First, class Second>
  void in_turn(int firsts, const First& first, int seconds, const Second& second) const {
    parallel_for(firsts, threads_, [&](int64_t task, int thread) {
      first(task, thread);
      if (firsts == seconds) second(task, thread);
    });
    if (firsts != seconds) parallel_for(seconds, threads_, second);
  }

  static int64_t cores_size(const Plan<T>& p) {
    return p.planes * Ranges(p.points).count * p.core_size();
  }
  static int64_t shared_size(const Plan<T>& p) {
    return p.spectrum_size() + 3 * int64_t(padded(p.fringes + 1));
  }
  T* core(int plane, int range) const {
    return cores_ + (plane * points_.count + range) * p_.core_size();
  }
  Transform<T> transform(int thread) const {
    return {p_, work_ + thread * Transform<T>::work_size(p_)};
  }

  const Plan<T>& p_;
  const int threads_;
  const Ranges points_;
  T *const cores_, *const shared_, *const work_;
};

// How many threads take cubes of their own, and how many share each cube.
struct Split {
  int across, within;
};

template <class T>
Split split(const Plan<T>& p, int64_t batch, int threads) {
  const int64_t work = p.planes * (p.rank_y * p.pixels() + p.core_size() * p.points);
  if (batch >= threads) return {threads, 1};
  return work < kMinThreadedWork || batch > p.planes * Ranges(p.points).count ? Split{int(batch), 1}
                                                                              : Split{1, threads};
}

template <int Planes, class T>
void run_batch(const Plan<T>& p, const Pass<T>& pass, Split threads) {
  parallel_for(pass.batch, threads.across, [&](int64_t item, int thread) {
    T* const scratch = pass.scratch + thread * Cube<T>::scratch_size(p, threads.within);
    const Cube<T> cube(p, scratch, threads.within);
    const int64_t image = item * Planes * p.pixels(), vector = item * p.outputs;
    T* const spectrum = pass.spectrum + item * p.spectrum_size();
    T* const analytic = pass.analytic ? pass.analytic + item * p.spectrum_size() : nullptr;
    if (pass.backward) {
      cube.template backward<Planes>(pass.in + vector, spectrum, analytic, pass.out + image);
    } else {
      cube.template forward<Planes>(pass.in + image, analytic, spectrum, pass.out + vector);
    }
  });
}

}  // namespace

template <class T>
int64_t Observables<T>::scratch_size(const Plan& plan, int64_t batch, int threads) {
  const Split use = split(plan, batch, threads);
  return use.across * Cube<T>::scratch_size(plan, use.within);
}

template <class T>
void Observables<T>::run(const Plan& plan, const Pass<T>& pass, int threads) {
  (plan.planes == 3 ? run_batch<3, T> : run_batch<1, T>)(plan, pass,
                                                         split(plan, pass.batch, threads));
}

template struct Observables<float>;
template struct Observables<double>;

}  // namespace pirates::PIRATES_ISA
