// Turns on determinism settings, of which tch reaches only two, and sees those two being set.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>

#include "shim.h"

namespace seedprobe {
namespace {

// Null unless the flag is on.
void (*threads_reset)(Bytes flag) = nullptr;
void (*benchmark_reset)(Bytes flag) = nullptr;

template <typename Function>
Function* in_libtorch(const char* symbol) {
  void* found = dlsym(RTLD_NEXT, symbol);
  TORCH_CHECK(found, "this libtorch has no ", symbol);
  return reinterpret_cast<Function*>(found);
}

}  // namespace

// `reset` is told of each attempt to undo the flag, which is then ignored.
extern "C" const char* seedprobe_turn_on(Bytes name, bool warn_only, void (*reset)(Bytes flag)) {
  return guarded([&] {
    const std::string_view flag(name.data, name.size);
    at::Context& torch = at::globalContext();
    if (flag == "deterministic-algorithms") {
      torch.setDeterministicAlgorithms(true, warn_only);
      torch.setDeterministicFillUninitializedMemory(false);
    } else if (flag == "fill-uninitialized-memory") {
      torch.setDeterministicFillUninitializedMemory(true);
    } else if (flag == "cudnn-deterministic") {
      torch.setDeterministicCuDNN(true);
    } else if (flag == "cudnn-benchmark-off") {
      torch.setBenchmarkCuDNN(false);
      benchmark_reset = reset;
    } else if (flag == "math-attention") {
      torch.setSDPUseFlash(false);
      torch.setSDPUseMemEfficient(false);
      torch.setSDPUseCuDNN(false);
      torch.setSDPUseMath(true);
    } else if (flag == "tf32-off") {
      torch.setAllowTF32CuBLAS(false);
      torch.setAllowTF32CuDNN(false);
    } else if (flag == "single-thread") {
      at::set_num_threads(1);
      threads_reset = reset;
    } else {
      // That one is a variable, which seedprobe has set before the process began.
      TORCH_CHECK(flag == "cublas-workspace", "this harness has no setting ", flag, "; upgrade it");
    }
  });
}

}  // namespace seedprobe

// The program's definitions win over libtorch's, so tch's calls arrive here.

void at::set_num_threads(int count) {
  using namespace seedprobe;
  if (threads_reset && count != 1) return threads_reset(bytes("single-thread"));
  static const auto real = in_libtorch<void(int)>("_ZN2at15set_num_threadsEi");
  real(count);
}

void at::Context::setBenchmarkCuDNN(bool on) {
  using namespace seedprobe;
  if (benchmark_reset && on) return benchmark_reset(bytes("cudnn-benchmark-off"));
  static const auto real = in_libtorch<void(Context*, bool)>("_ZN2at7Context17setBenchmarkCuDNNEb");
  real(this, on);
}
