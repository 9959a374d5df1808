// The part of CUDA's driver that torch and Triton call. Triton's kernels are compiled and loaded,
// and a launch does nothing.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "device.h"

namespace {

template <typename Place, typename Value>
CUresult give(Place* place, Value value) {
  *place = static_cast<Place>(value);
  return stand_in::is_bad_fork() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

template <typename Handle>
CUresult give_handle(Handle* place) {
  return give(place, reinterpret_cast<Handle>(0x100));
}

}  // namespace

// Defines a function that only returns `result`, whatever its arguments are.
#define RETURNS(result, name)                  \
  extern "C" CUresult own_##name() asm(#name); \
  CUresult own_##name() { return result; }

RETURNS(CUDA_SUCCESS, cuCtxSetCurrent)
RETURNS(CUDA_SUCCESS, cuFuncSetAttribute)
RETURNS(CUDA_SUCCESS, cuFuncSetCacheConfig)
RETURNS(CUDA_SUCCESS, cuInit)
RETURNS(CUDA_SUCCESS, cuLaunchKernel)
RETURNS(CUDA_SUCCESS, cuLaunchKernelEx)
RETURNS(CUDA_SUCCESS, cuModuleUnload)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuCtxGetLimit)
RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuCtxSetLimit)

extern "C" {

CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the stand-in cannot"); }
CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }
CUresult cuDeviceGetCount(int* count) { return static_cast<CUresult>(cudaGetDeviceCount(count)); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give_handle(context); }
CUresult cuCtxGetDevice(CUdevice* device) { return give(device, stand_in::current_device()); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give_handle(context); }
CUresult cuModuleLoad(CUmodule* module, const char*) { return give_handle(module); }
CUresult cuModuleLoadData(CUmodule* module, const void*) { return give_handle(module); }
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule, const char*) {
  return give_handle(kernel);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* is_active) {
  *flags = 0;
  return give(is_active, 1);
}

// The runtime and the driver number their attributes alike.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const auto same = static_cast<cudaDeviceAttr>(attribute);
  return static_cast<CUresult>(cudaDeviceGetAttribute(value, same, device));
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  return give(value, attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const auto same = reinterpret_cast<cudaStreamCaptureStatus*>(status);
  return static_cast<CUresult>(cudaStreamIsCapturing(stream, same));
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return CUDA_ERROR_NOT_SUPPORTED;
  return give(static_cast<CUdeviceptr*>(value), pointer);
}

}  // extern "C"
