// The part of the CUDA runtime that torch calls. All work is done at once, and a launched kernel
// does nothing. It is preloaded, and so comes before NVIDIA's.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "device.h"

using stand_in::current_device;
using stand_in::on_host;

namespace {

using Steps = std::vector<std::function<void()>>;

// The graph that is being captured. There is one at a time.
struct {
  cudaStream_t stream = nullptr;
  unsigned long long id = 0;
  Steps* steps = nullptr;
  Steps at_end;
} graph;

// The process that first used CUDA.
std::atomic<pid_t> owner = 0;

int visible_devices() {
  const char* list = getenv("CUDA_VISIBLE_DEVICES");
  if (!list) return stand_in::DEVICES;
  const std::string_view names = list;
  if (names.empty() || names == "-1") return 0;
  return std::min<int>(stand_in::DEVICES, 1 + std::ranges::count(names, ','));
}

// Loads the kernels, once a process has torch's CUDA code for them to replace.
void load_kernels() {
  static std::atomic_flag is_loaded;
  if (!dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD) || is_loaded.test_and_set()) return;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&load_kernels), &own);
  const auto path = std::filesystem::path(own.dli_fname).replace_filename("libkernels.so");
  if (dlopen(path.c_str(), RTLD_LAZY)) return;
  fprintf(stderr, "the stand-in device has no kernels: %s\n", dlerror());
  abort();
}

cudaError_t status() {
  return stand_in::is_bad_fork() ? cudaErrorInitializationError : cudaSuccess;
}

// The status of a call that waits for a device, which no capture allows.
cudaError_t waiting(bool is_captured) {
  return is_captured ? cudaErrorStreamCaptureUnsupported : status();
}

template <typename Place, typename Value>
cudaError_t give(Place* place, Value value) {
  if (place) *place = static_cast<Place>(value);
  return status();
}

template <typename Handle>
cudaError_t give_handle(Handle* place) {
  static std::atomic<size_t> count = 1;
  return give(place, reinterpret_cast<Handle>(++count << 8));
}

bool is_captured(cudaStream_t stream) { return graph.steps && stream == graph.stream; }

int unsupported() { return cudaErrorNotSupported; }

}  // namespace

namespace stand_in {

bool is_bad_fork() {
  pid_t first = 0;
  return !owner.compare_exchange_strong(first, getpid()) && first != getpid();
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

void add_to_graph(std::function<void()> step) { graph.steps->push_back(std::move(step)); }
void at_end_of_capture(std::function<void()> action) { graph.at_end.push_back(std::move(action)); }

}  // namespace stand_in

// Defines a function that only reports success, whatever its arguments are.
#define DOES_NOTHING(name)                        \
  extern "C" cudaError_t own_##name() asm(#name); \
  cudaError_t own_##name() { return status(); }

DOES_NOTHING(__cudaLaunchKernel)
DOES_NOTHING(__cudaPopCallConfiguration)
DOES_NOTHING(__cudaPushCallConfiguration)
DOES_NOTHING(cudaEventDestroy)
DOES_NOTHING(cudaEventQuery)
DOES_NOTHING(cudaEventRecord)
DOES_NOTHING(cudaEventRecordWithFlags)
DOES_NOTHING(cudaEventSynchronize)
DOES_NOTHING(cudaFuncSetAttribute)
DOES_NOTHING(cudaGetLastError)
DOES_NOTHING(cudaGraphRetainUserObject)
DOES_NOTHING(cudaHostRegister)
DOES_NOTHING(cudaHostUnregister)
DOES_NOTHING(cudaLaunchKernel)
DOES_NOTHING(cudaLaunchKernelExC)
DOES_NOTHING(cudaPeekAtLastError)
DOES_NOTHING(cudaStreamDestroy)
DOES_NOTHING(cudaStreamQuery)
DOES_NOTHING(cudaStreamWaitEvent)
DOES_NOTHING(cudaThreadExchangeStreamCaptureMode)
DOES_NOTHING(cudaUserObjectCreate)
DOES_NOTHING(cudaUserObjectRelease)

extern "C" {

// Shows the driver's control file, by which programs that do not link to CUDA look for a card.
int statx(int folder, const char* path, int flags, unsigned mask, struct statx* found) {
  static const auto real = reinterpret_cast<decltype(&statx)>(dlsym(RTLD_NEXT, "statx"));
  // Rust passes no path to ask whether the call exists, though the header says that nobody does.
  const char* volatile given = path;
  const bool is_control = given && strcmp(path, "/dev/nvidiactl") == 0;
  return real(folder, is_control ? "/dev/null" : path, flags, mask, found);
}

// Devices

cudaError_t cudaGetDeviceCount(int* count) {
  if (visible_devices() > 0) load_kernels();
  return give(count, visible_devices());
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= visible_devices()) return cudaErrorInvalidDevice;
  return give(&current_device(), device);
}

cudaError_t cudaGetDevice(int* device) { return give(device, current_device()); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return give(can, 0); }
cudaError_t cudaDeviceSynchronize() { return waiting(graph.steps); }

// The sizes are an A100's. They decide how far a draw moves its Philox offset.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  *card = {};
  strcpy(card->name, "stand-in");
  card->major = 8;
  card->totalGlobalMem = size_t{16} << 30;
  card->warpSize = 32;
  card->multiProcessorCount = 108;
  card->maxBlocksPerMultiProcessor = 32;
  card->maxThreadsPerMultiProcessor = 2048;
  card->maxThreadsPerBlock = 1024;
  card->regsPerBlock = card->regsPerMultiprocessor = 1 << 16;
  card->sharedMemPerBlock = 48 << 10;
  card->sharedMemPerBlockOptin = card->sharedMemPerMultiprocessor = 163 << 10;
  card->l2CacheSize = 1 << 20;
  std::ranges::copy(std::array{1024, 1024, 64}, card->maxThreadsDim);
  std::ranges::copy(std::array{INT32_MAX, 65535, 65535}, card->maxGridSize);
  return status();
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, device);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return give(value, card.major);
    case cudaDevAttrMaxRegistersPerBlock: return give(value, card.regsPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return give(value, card.sharedMemPerBlockOptin);
    case cudaDevAttrMultiProcessorCount: return give(value, card.multiProcessorCount);
    case cudaDevAttrWarpSize: return give(value, card.warpSize);
    default: return give(value, 0);
  }
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  void* own = dlsym(RTLD_DEFAULT, name);
  *function = own ? own : reinterpret_cast<void*>(&unsupported);
  return give(result, cudaDriverEntryPointSuccess);
}

// Memory

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  *pointer = stand_in::allocate(current_device(), bytes);
  return *pointer ? status() : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* pointer) {
  stand_in::release(pointer);
  return status();
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) { return give(pointer, valloc(bytes)); }
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return cudaMallocHost(pointer, bytes);
}

cudaError_t cudaFreeHost(void* pointer) {
  free(pointer);
  return status();
}

cudaError_t cudaMemGetInfo(size_t* unused, size_t* total) {
  *total = size_t{16} << 30;
  return give(unused, *total);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  memmove(on_host(to), on_host(from), bytes);
  return status();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes, cudaStream_t) {
  memset(on_host(pointer), value, bytes);
  return status();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer) {
  *found = {};
  found->device = stand_in::device_of(pointer);
  return give(&found->type, found->device < 0 ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice);
}

// Kernels

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void*) { return give_handle(kernel); }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void*) {
  *found = {};
  found->binaryVersion = found->ptxVersion = 80;
  return give(&found->maxThreadsPerBlock, 1024);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  return give(blocks, 8);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) {
  return give(blocks, 8);
}

// Streams and events

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return give_handle(stream); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return give_handle(stream);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return give_handle(stream);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return waiting(is_captured(stream)); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return give_handle(event); }
cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t, cudaEvent_t) { return give(time, 1); }

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  give(lowest, 0);
  return give(highest, -5);
}

// Graphs

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  graph.stream = stream;
  graph.steps = new Steps;
  ++graph.id;
  return status();
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* made) {
  for (; !graph.at_end.empty(); graph.at_end.pop_back()) graph.at_end.back()();
  return give(made, reinterpret_cast<cudaGraph_t>(std::exchange(graph.steps, nullptr)));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* found) {
  return give(found,
              is_captured(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* found,
                                     unsigned long long* id, cudaGraph_t* captured,
                                     const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  give(id, graph.id);
  give(captured, reinterpret_cast<cudaGraph_t>(graph.steps));
  return cudaStreamIsCapturing(stream, found);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t captured, cudaGraphNode_t*, size_t* count) {
  return give(count, reinterpret_cast<Steps*>(captured)->size());
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t captured, unsigned long long) {
  return give(made,
              reinterpret_cast<cudaGraphExec_t>(new Steps(*reinterpret_cast<Steps*>(captured))));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t captured,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(made, captured, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t made, cudaStream_t) {
  for (const auto& step : *reinterpret_cast<Steps*>(made)) step();
  return status();
}

cudaError_t cudaGraphDestroy(cudaGraph_t captured) {
  delete reinterpret_cast<Steps*>(captured);
  return status();
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t made) {
  delete reinterpret_cast<Steps*>(made);
  return status();
}

}  // extern "C"
