// The settings of libtorch that decide which kernels run. The agent reports the same names.

#include <ATen/Context.h>
#include <ATen/Version.h>

#include <cstdlib>

#include "shim.h"

namespace seedprobe {

extern "C" const char* seedprobe_settings(bool on_gpu, void* context,
                                          void (*visit)(void*, Bytes, Bytes)) {
  return guarded([&] {
    const auto text = [&](std::string_view name, const std::string& value) {
      visit(context, bytes(name), bytes(value));
    };
    const auto flag = [&](std::string_view name, bool on) { text(name, on ? "true" : "false"); };
    const at::Context& torch = at::globalContext();
    const auto allows_tf32 = [&](at::Float32Op op) {
      return torch.float32Precision(at::Float32Backend::CUDA, op) == at::Float32Precision::TF32;
    };
    text("cpu_instructions", at::get_cpu_capability());
    flag("deterministic_algorithms", torch.deterministicAlgorithms());
    flag("cudnn_deterministic", torch.deterministicCuDNN());
    flag("cudnn_benchmark", torch.benchmarkCuDNN());
    flag("mkldnn", torch.userEnabledMkldnn());
    flag("flash_attention", torch.userEnabledFlashSDP());
    flag("efficient_attention", torch.userEnabledMemEfficientSDP());
    flag("tf32_matmul", allows_tf32(at::Float32Op::MATMUL));
    flag("tf32_convolution", allows_tf32(at::Float32Op::CONV));
    const char* workspace = std::getenv("CUBLAS_WORKSPACE_CONFIG");
    text("cublas_workspace", workspace ? workspace : "default");

    // CUDA 12.8 is 12080.
    const long cuda = on_gpu ? torch.versionCUDART() : 0;
    text("cuda",
         on_gpu ? std::to_string(cuda / 1000) + "." + std::to_string(cuda % 1000 / 10) : "not used");
    text("cudnn", on_gpu && torch.hasCuDNN() ? std::to_string(torch.versionCuDNN()) : "not used");
  });
}

}  // namespace seedprobe
