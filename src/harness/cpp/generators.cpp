// Makes generators, reads their state, and reports seedings, which the dispatcher never sees.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <dlfcn.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <mutex>

#include "shim.h"

namespace seedprobe {

thread_local bool inside_tap = false;

namespace {

c10::Device device_of(int32_t gpu) {
  return gpu < 0 ? c10::Device(at::kCPU) : c10::Device(at::kCUDA, static_cast<int8_t>(gpu));
}

// Reads the state of a generator whose mutex the caller holds.
SavedState read_state(const at::Generator& generator) {
  const auto device = generator.device();
  const bool is_default = generator == at::globalContext().defaultGenerator(device);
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
      .kind = is_default ? GeneratorKind::Default : GeneratorKind::Explicit,
      .fresh = fresh,
  };
  seedprobe_on_read(&state, new c10::IValue(generator));
  return {std::move(storage), state};
}

void show(const at::Generator& generator) {
  const SavedState now = snapshot(generator);
  seedprobe_on_show(&now.state);
}

template <typename Seeding>
void report_seeding(const at::Generator& generator, Seeding seeding) {
  if (!seedprobe_watching().draws) return seeding();
  const SavedState before = snapshot(generator);
  seeding();
  const SavedState after = snapshot(generator);
  seedprobe_on_seeding(&before.state, &after.state);
}

// The CPU's default generator, which reports its seedings. CUDA's get no such subclass: it would
// name symbols of libtorch_cuda, which a CPU-only libtorch lacks. `at::manual_seed` seeds them
// right after this one, so the recorder credits their next change to the same line, and they are
// looked at before each new seeding.
struct WatchedDefault final : at::CPUGeneratorImpl {
  using CPUGeneratorImpl::CPUGeneratorImpl;

  // Callers hold this generator's mutex, as torch's convention demands.
  void set_current_seed(uint64_t seed) override {
    if (inside_tap || !seedprobe_watching().draws) return CPUGeneratorImpl::set_current_seed(seed);
    TORCH_CHECK(seedprobe_before_global_seeding(), "cannot read a GPU's default generator");
    const at::Generator& self = at::detail::getDefaultCPUGenerator();
    const SavedState before = read_state(self);
    CPUGeneratorImpl::set_current_seed(seed);
    const SavedState after = read_state(self);
    seedprobe_on_seeding(&before.state, &after.state);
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

// Runs and reports an operator with `Arity` arguments that seeds the first of them.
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

SavedState snapshot(at::Generator generator) {
  std::lock_guard lock(generator.mutex());
  return read_state(generator);
}

void restore(at::Generator generator, const SavedState& saved) {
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

const char* seedprobe_generator_new(int32_t gpu, Value& made) {
  return guarded([&] {
    if (gpu < 0) {
      *made = at::detail::createCPUGenerator();
      return;
    }
    at::globalContext().lazyInitDevice(at::kCUDA);
    const auto& cuda = at::globalContext().getAcceleratorHooksInterface(at::kCUDA);
    *made = cuda.getNewGenerator(device_of(gpu).index());
  });
}

const char* seedprobe_generator_show(const Value& value) {
  return guarded([&] { show(value->toGenerator()); });
}

const char* seedprobe_generator_seed(const Value& value, uint64_t seed) {
  return guarded([&] {
    report_seeding(value->toGenerator(), [&] { reseed(value->toGenerator(), seed); });
  });
}

const char* seedprobe_generator_state(const Value& value, Value& made) {
  return guarded([&] {
    at::Generator generator = value->toGenerator();
    std::lock_guard lock(generator.mutex());
    *made = generator.get_state();
  });
}

const char* seedprobe_generator_restore(const Value& value, const Value& state) {
  return guarded([&] { restore(value->toGenerator(), {state->toTensor(), {}}); });
}

// Exchanges the states of a generator and its device's default generator.
const char* seedprobe_generator_swap(const Value& value) {
  return guarded([&] {
    at::Generator generator = value->toGenerator();
    at::Generator shared = at::globalContext().defaultGenerator(generator.device());
    const bool is_watched = seedprobe_watching().draws;
    if (is_watched) {
      show(generator);
      show(shared);
    }
    {
      std::scoped_lock lock(generator.mutex(), shared.mutex());
      const at::Tensor own = generator.get_state();
      generator.set_state(shared.get_state());
      shared.set_state(own);
    }
    if (is_watched) seedprobe_on_swap(snapshot(generator).state.slot, snapshot(shared).state.slot);
  });
}

const char* seedprobe_seed_defaults(uint64_t seed) {
  return guarded([&] { at::manual_seed(seed); });
}

const char* seedprobe_show_default(int32_t gpu) {
  return guarded([&] { show(at::globalContext().defaultGenerator(device_of(gpu))); });
}

// The file that libtorch_cpu was loaded from, or null.
const char* seedprobe_libtorch_path() {
  Dl_info found{};
  const bool known = dladdr(reinterpret_cast<void*>(&at::globalContext), &found) != 0;
  return known ? found.dli_fname : nullptr;
}

}  // extern "C"
}  // namespace seedprobe
