// The settings of libtorch that decide which kernels run: reports them, turns them on and back, and
// intercepts the two that tch could turn off.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "shim.h"

namespace seedprobe {
namespace {

// The steps that put the settings back. Like the settings, they belong to the whole process.
std::vector<std::function<void()>> undo_steps;

// libtorch's own definition of a function that this file replaces.
template <typename Function>
Function* in_libtorch(const char* symbol) {
  void* found = dlsym(RTLD_NEXT, symbol);
  TORCH_CHECK(found, "this libtorch has no ", symbol);
  return reinterpret_cast<Function*>(found);
}

bool allows_tf32(at::Float32Op op) {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
         at::Float32Precision::TF32;
}

bool is_reduced(at::CuBLASReductionOption sums) {
  return sums == at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK;
}

}  // namespace

// Visits the name and the value of each setting. The agent reports the same names.
extern "C" const char* seedprobe_settings(bool on_gpu, const Visitor<std::array<Bytes, 2>>& visit) {
  return guarded([&] {
    const auto text = [&](std::string_view name, const std::string& value) {
      visit({bytes(name), bytes(value)});
    };
    const auto flag = [&](std::string_view name, bool on) { text(name, on ? "true" : "false"); };
    const at::Context& torch = at::globalContext();
    text("cpu_instructions", at::get_cpu_capability());
    flag("deterministic_algorithms", torch.deterministicAlgorithms());
    flag("cudnn_deterministic", torch.deterministicCuDNN());
    flag("cudnn_benchmark", torch.benchmarkCuDNN());
    flag("mkldnn", torch.userEnabledMkldnn());
    flag("flash_attention", torch.userEnabledFlashSDP());
    flag("efficient_attention", torch.userEnabledMemEfficientSDP());
    flag("tf32_matmul", allows_tf32(at::Float32Op::MATMUL));
    flag("tf32_convolution", allows_tf32(at::Float32Op::CONV));
    flag("cudnn_attention", torch.userEnabledCuDNNSDP());
    flag("mkldnn_deterministic", torch.deterministicMkldnn());
    flag("reduced_fp16_sums", is_reduced(torch.allowFP16ReductionCuBLAS()));
    flag("reduced_bf16_sums", is_reduced(torch.allowBF16ReductionCuBLAS()));
    const auto variable = [&](std::string_view name, const char* variable) {
      const char* value = std::getenv(variable);
      text(name, value ? value : "default");
    };
    variable("cublas_workspace", "CUBLAS_WORKSPACE_CONFIG");
    variable("flash_attention_deterministic", "FLASH_ATTENTION_DETERMINISTIC");
    variable("nccl_algorithm", "NCCL_ALGO");
    variable("nccl_protocol", "NCCL_PROTO");

    // CUDA 12.8 is 12080.
    const long cuda = on_gpu ? torch.versionCUDART() : 0;
    text("cuda",
         on_gpu ? std::to_string(cuda / 1000) + "." + std::to_string(cuda % 1000 / 10) : "not used");
    text("cudnn", on_gpu && torch.hasCuDNN() ? std::to_string(torch.versionCuDNN()) : "not used");
  });
}

void on_undo(std::function<void()> step) {
  undo_steps.push_back(std::move(step));
}

extern "C" const char* seedprobe_undo_settings() {
  return guarded([] {
    for (; !undo_steps.empty(); undo_steps.pop_back()) undo_steps.back()();
  });
}

// Turns on the determinism setting that seedprobe calls `name`.
extern "C" const char* seedprobe_turn_on(Bytes name, bool warn_only) {
  return guarded([&] {
    using at::Context;
    const std::string_view flag = name.view();
    Context& torch = at::globalContext();
    const auto set = [&](void (Context::*setter)(bool), bool value, bool earlier) {
      on_undo([=] { (at::globalContext().*setter)(earlier); });
      (torch.*setter)(value);
    };
    const bool fills = torch.deterministicFillUninitializedMemory();
    if (flag == "deterministic-algorithms") {
      const bool was_on = torch.deterministicAlgorithms();
      const bool warned = torch.deterministicAlgorithmsWarnOnly();
      on_undo([=] { at::globalContext().setDeterministicAlgorithms(was_on, warned); });
      torch.setDeterministicAlgorithms(true, warn_only);
      set(&Context::setDeterministicFillUninitializedMemory, false, fills);
    } else if (flag == "fill-uninitialized-memory") {
      set(&Context::setDeterministicFillUninitializedMemory, true, fills);
    } else if (flag == "cudnn-deterministic") {
      set(&Context::setDeterministicCuDNN, true, torch.deterministicCuDNN());
    } else if (flag == "cudnn-benchmark-off") {
      set(&Context::setBenchmarkCuDNN, false, torch.benchmarkCuDNN());
    } else if (flag == "math-attention") {
      set(&Context::setSDPUseFlash, false, torch.userEnabledFlashSDP());
      set(&Context::setSDPUseMemEfficient, false, torch.userEnabledMemEfficientSDP());
      set(&Context::setSDPUseCuDNN, false, torch.userEnabledCuDNNSDP());
      set(&Context::setSDPUseMath, true, torch.userEnabledMathSDP());
    } else if (flag == "tf32-off") {
      set(&Context::setAllowTF32CuBLAS, false, allows_tf32(at::Float32Op::MATMUL));
      set(&Context::setAllowTF32CuDNN, false, allows_tf32(at::Float32Op::CONV));
    } else if (flag == "single-thread") {
      on_undo([threads = at::get_num_threads()] { at::set_num_threads(threads); });
      at::set_num_threads(1);
    } else if (flag == "cudnn-attention-off") {
      set(&Context::setSDPUseCuDNN, false, torch.userEnabledCuDNNSDP());
    } else if (flag == "reduced-precision-off") {
      if (is_reduced(torch.allowFP16ReductionCuBLAS())) {
        on_undo([] { at::globalContext().setAllowFP16ReductionCuBLAS(true); });
        torch.setAllowFP16ReductionCuBLAS(false);
      }
      if (is_reduced(torch.allowBF16ReductionCuBLAS())) {
        on_undo([] { at::globalContext().setAllowBF16ReductionCuBLAS(true); });
        torch.setAllowBF16ReductionCuBLAS(false);
      }
    } else if (flag == "mkldnn-deterministic") {
      set(&Context::setDeterministicMkldnn, true, torch.deterministicMkldnn());
    } else if (flag == "mkldnn-off") {
      set(&Context::setUserEnabledMkldnn, false, torch.userEnabledMkldnn());
    } else {
      // These are environment variables, which seedprobe sets for the whole process.
      TORCH_CHECK(flag == "cublas-workspace" || flag == "flash-attention-deterministic" ||
                      flag == "nccl-fixed",
                  "this harness has no setting ", flag, "; upgrade it");
    }
  });
}

}  // namespace seedprobe

// The program's definitions win over libtorch's, so tch's calls arrive here.

void at::set_num_threads(int count) {
  using namespace seedprobe;
  if (count != 1 && seedprobe_holds_flag(bytes("single-thread"))) return;
  static const auto real = in_libtorch<void(int)>("_ZN2at15set_num_threadsEi");
  real(count);
}

void at::Context::setBenchmarkCuDNN(bool on) {
  using namespace seedprobe;
  if (on && seedprobe_holds_flag(bytes("cudnn-benchmark-off"))) return;
  static const auto real = in_libtorch<void(Context*, bool)>("_ZN2at7Context17setBenchmarkCuDNNEb");
  real(this, on);
}
