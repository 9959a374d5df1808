// Makes generators, reads their state, and reports seedings, which the dispatcher never sees.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <dlfcn.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <mutex>
#include <unordered_map>
#include <vector>

#include "shim.h"

namespace seedprobe {

Hooks hooks{};
thread_local bool inside_tap = false;

namespace {

// A freed generator's address is reused at once, so each one seen is kept alive and its address
// can serve as its slot. Never destroyed: CUDA may be gone before static destructors run.
struct Registry {
  std::mutex mutex;
  std::unordered_map<c10::GeneratorImpl*, at::Generator> generators;
  std::vector<at::Generator> gpu_defaults;
};
Registry& registry = *new Registry;

void keep_alive(const at::Generator& generator, bool is_default) {
  std::lock_guard lock(registry.mutex);
  const bool is_new =
      registry.generators.try_emplace(generator.unsafeGetGeneratorImpl(), generator).second;
  if (is_new && is_default && !generator.device().is_cpu()) {
    registry.gpu_defaults.push_back(generator);
  }
}

c10::Device device_of(int32_t gpu) {
  return gpu < 0 ? c10::Device(at::kCPU) : c10::Device(at::kCUDA, static_cast<int8_t>(gpu));
}

// The caller holds the generator's mutex.
Snapshot read_state(const at::Generator& generator) {
  const auto device = generator.device();
  const bool is_default = generator == at::globalContext().defaultGenerator(device);
  keep_alive(generator, is_default);
  at::Tensor storage = generator.get_state();
  std::string_view engine(static_cast<const char*>(storage.const_data_ptr()), storage.numel());
  bool fresh = false;
  if (device.is_cpu()) {
    // The state opens with the 64-bit seed, of which the engine uses only the low half.
    engine.remove_prefix(sizeof(uint64_t));
    fresh = generator.get<at::CPUGeneratorImpl>()->engine().data().next_ == 0;
  } else {
    // Philox's offset follows its seed. `get_offset` would throw during graph capture.
    fresh = engine.find_first_not_of('\0', sizeof(uint64_t)) == engine.npos;
  }
  const State state{
      .slot = reinterpret_cast<uintptr_t>(generator.unsafeGetGeneratorImpl()),
      .seed = generator.current_seed(),
      .engine = bytes(engine),
      .gpu = device.is_cpu() ? -1 : device.index(),
      .kind = is_default ? Kind::Default : Kind::Explicit,
      .fresh = fresh,
  };
  return {std::move(storage), state};
}

void show(const at::Generator& generator) {
  const Snapshot now = snapshot(generator);
  hooks.seen(&now.state);
}

// Both return copies, since showing a generator takes the registry's mutex.
std::vector<at::Generator> gpu_defaults() {
  std::lock_guard lock(registry.mutex);
  return registry.gpu_defaults;
}

auto all_generators() {
  std::lock_guard lock(registry.mutex);
  return registry.generators;
}

template <typename Seeding>
void report_seeding(const at::Generator& generator, Seeding seeding) {
  const Snapshot before = snapshot(generator);
  seeding();
  const Snapshot after = snapshot(generator);
  hooks.seeded(&before.state, &after.state);
}

// CUDA's default generators get no such subclass: it would name symbols of libtorch_cuda, which a
// CPU-only libtorch lacks. `at::manual_seed` seeds them right after this one, so the recorder
// credits their next change to the same line, and they are looked at before each new seeding.
struct WatchedDefault final : at::CPUGeneratorImpl {
  using CPUGeneratorImpl::CPUGeneratorImpl;

  // Callers hold this generator's mutex, as torch's convention demands.
  void set_current_seed(uint64_t seed) override {
    if (inside_tap) return CPUGeneratorImpl::set_current_seed(seed);
    for (const auto& generator : gpu_defaults()) show(generator);
    const at::Generator& self = at::detail::getDefaultCPUGenerator();
    const Snapshot before = read_state(self);
    CPUGeneratorImpl::set_current_seed(seed);
    const Snapshot after = read_state(self);
    hooks.seeded(&before.state, &after.state);
  }
};

// Replaces a TorchScript operator with `body`, which is given the original. Must precede loading.
template <typename Body>
void replace_operator(const c10::OperatorName& name, const std::string& new_schema, Body body) {
  const auto original = torch::jit::findOperatorFor(name);
  TORCH_CHECK(original, "this libtorch has no TorchScript operator ", name);
  const c10::FunctionSchema schema = original->schema();
  auto replacement = [body, run = original->getOperation()](torch::jit::Stack& stack) mutable {
    body(stack, run);
  };
  torch::jit::deregisterOperator(schema);
  torch::jit::registerOperator(torch::jit::Operator(
      new_schema, torch::jit::Operation(std::move(replacement)), schema.aliasAnalysis()));
}

// For an operator with `Arity` arguments that seeds the first of them.
template <size_t Arity>
void seed_and_report(torch::jit::Stack& stack, torch::jit::Operation& original) {
  report_seeding(torch::jit::peek(stack, 0, Arity).toGenerator(), [&] { original(stack); });
}

void wrap_script_seeding() {
  replace_operator({"aten::manual_seed", "generator"},
                   "aten::manual_seed.generator(Generator(a!) self, int seed) -> Generator(a!)",
                   seed_and_report<2>);
  replace_operator({"aten::seed", ""}, "aten::seed(Generator(a!) self) -> int", seed_and_report<1>);
  // `WatchedDefault` reports this one. But an inlined op that has no result loses its callers, and
  // the caller is often the guilty line, so it is given a result that nothing reads.
  replace_operator({"aten::manual_seed", ""}, "aten::manual_seed(int seed) -> int",
                   [](torch::jit::Stack& stack, torch::jit::Operation& original) {
                     original(stack);
                     torch::jit::push(stack, 0);
                   });
}

}  // namespace

Snapshot snapshot(at::Generator generator) {
  std::lock_guard lock(generator.mutex());
  return read_state(generator);
}

void restore(at::Generator generator, const Snapshot& saved) {
  std::lock_guard lock(generator.mutex());
  generator.set_state(saved.storage);
}

void reseed(at::Generator generator, uint64_t seed) {
  std::lock_guard lock(generator.mutex());
  generator.set_current_seed(seed);
}

void wrap_generators() {
  // The object behind this reference is a mutable static, and no other thread runs yet.
  auto& cpu = const_cast<at::Generator&>(at::detail::getDefaultCPUGenerator());
  at::Generator watched = at::make_generator<WatchedDefault>();
  watched.set_state(cpu.get_state());
  cpu = watched;
  wrap_script_seeding();
}

extern "C" {

const char* seedprobe_generator_new(int32_t gpu, at::Generator** made) {
  return guarded([&] {
    if (gpu < 0) {
      *made = new at::Generator(at::detail::createCPUGenerator());
      return;
    }
    at::globalContext().lazyInitDevice(at::kCUDA);
    const auto& cuda = at::globalContext().getAcceleratorHooksInterface(at::kCUDA);
    *made = new at::Generator(cuda.getNewGenerator(device_of(gpu).index()));
  });
}

void seedprobe_generator_free(at::Generator* generator) {
  delete generator;
}

const char* seedprobe_generator_seed(const at::Generator* generator, uint64_t seed) {
  return guarded([&] {
    if (!hooks.seeded) return reseed(*generator, seed);
    report_seeding(*generator, [&] { reseed(*generator, seed); });
  });
}

// Exchanges the states of `generator` and its device's default generator.
const char* seedprobe_generator_swap(at::Generator* generator) {
  return guarded([&] {
    at::Generator shared = at::globalContext().defaultGenerator(generator->device());
    if (hooks.seen) {
      show(*generator);
      show(shared);
    }
    {
      std::scoped_lock lock(generator->mutex(), shared.mutex());
      const at::Tensor own = generator->get_state();
      generator->set_state(shared.get_state());
      shared.set_state(own);
    }
    if (hooks.swapped) hooks.swapped(snapshot(*generator).state.slot, snapshot(shared).state.slot);
  });
}

const char* seedprobe_seed_defaults(uint64_t seed) {
  return guarded([&] { at::manual_seed(seed); });
}

const char* seedprobe_show_default(int32_t gpu) {
  return guarded([&] { show(at::globalContext().defaultGenerator(device_of(gpu))); });
}

const char* seedprobe_show_all() {
  return guarded([] {
    for (const auto& [_, generator] : all_generators()) show(generator);
  });
}

// The file that libtorch_cpu was loaded from, or null.
const char* seedprobe_libtorch_path() {
  Dl_info found{};
  const bool known = dladdr(reinterpret_cast<void*>(&at::globalContext), &found) != 0;
  return known ? found.dli_fname : nullptr;
}

}  // extern "C"
}  // namespace seedprobe
