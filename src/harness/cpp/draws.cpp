// The dispatcher tap: reports every op that moves a generator, and redraws its values on request.

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "shim.h"

namespace seedprobe {
namespace {

using torch::jit::Stack;

// How many redraws stand for a draw's range. They miss a result of probability 1% once in 29,000
// draws.
constexpr int64_t REDRAWS = 1024;

// Ops whose values are independent, so that each can be picked by itself. Mixing redraws of
// any other op could give a result that it cannot produce, such as a permutation with repeats.
const std::set<std::string_view> ELEMENTWISE{
    "aten::_philox_normal_", "aten::_philox_randint_", "aten::_philox_uniform_",
    "aten::_standard_gamma", "aten::bernoulli",        "aten::bernoulli_",
    "aten::binomial",        "aten::cauchy_",          "aten::exponential_",
    "aten::geometric_",      "aten::log_normal_",      "aten::normal",
    "aten::normal_",         "aten::poisson",          "aten::random_",
    "aten::uniform_",
};

// Ops that draw whole numbers, even into a tensor of floats.
const std::set<std::string_view> WHOLE_NUMBERS{"aten::_philox_randint_", "aten::random_"};

// Numbers with many divisors, to a multiple of which the lowest pick of a wide range is moved.
constexpr int64_t MANY_DIVISORS[] = {126'000, 3600, 600, 100};
// The fewest multiples in the range, so that two draws which name files do not get one number.
constexpr uint64_t ROOM_FOR_NAMES = 1'000'000;

// One call of a tapped op, which can be run again as if it had not run.
class Call {
 public:
  Call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack)
      : op_(op),
        keys_(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER,
                                         c10::DispatchKey::BackendSelect)),
        stack_(stack),
        base_(stack.size() - op.schema().arguments().size()) {}

  std::string_view name() const { return op_.schema().name(); }

  void run() { op_.redispatchBoxed(keys_, &stack_); }

  // The generator that the op will use: its argument, or its device's default.
  std::optional<at::Generator> generator() const {
    std::optional<c10::Device> device;
    for (const auto& value : frame()) {
      if (value.isGenerator() && value.toGenerator().defined()) return value.toGenerator();
      if (!device && is_tensor(value)) device = value.toTensor().device();
    }
    if (!device || !(device->is_cpu() || device->is_cuda())) return std::nullopt;
    return at::globalContext().defaultGenerator(*device);
  }

  // Whether the op only fills its one tensor; valid before a run.
  bool is_fill() const {
    return op_.schema().is_mutable() && std::ranges::count_if(frame(), is_tensor) == 1;
  }

  // The op's first tensor result; valid after a run.
  at::Tensor result() const {
    for (const auto& value : frame()) {
      if (is_tensor(value)) return value.toTensor();
    }
    return at::empty({0});
  }

  // Whether the op gave one tensor and no more; valid after a run.
  bool has_one_result() const { return std::ranges::count_if(frame(), is_tensor) == 1; }

  // Saves the arguments for `run_again`, before the first run. An op may read the tensor that it
  // overwrites, so those are copied.
  void save_arguments() {
    arguments_ = frame().vec();
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const c10::AliasInfo* alias = op_.schema().arguments()[i].alias_info();
      if (alias && alias->isWrite() && is_tensor(arguments_[i])) {
        overwritten_.emplace_back(arguments_[i].toTensor(), arguments_[i].toTensor().clone());
      }
    }
  }

  c10::IValue& saved_argument(size_t index) { return arguments_.at(index); }

  void run_again() {
    for (auto& [tensor, copy] : overwritten_) {
      if (tensor.sizes() == copy.sizes()) tensor.copy_(copy);
    }
    stack_.resize(base_);
    stack_.insert(stack_.end(), arguments_.begin(), arguments_.end());
    run();
  }

 private:
  static bool is_tensor(const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined();
  }

  c10::ArrayRef<c10::IValue> frame() const { return c10::ArrayRef(stack_).slice(base_); }

  const c10::OperatorHandle& op_;
  const c10::DispatchKeySet keys_;
  Stack& stack_;
  const size_t base_;
  Stack arguments_;
  std::vector<std::pair<at::Tensor, at::Tensor>> overwritten_;
};

bool is_elementwise(const Call& call) {
  const bool one_per_row = call.name() == "aten::multinomial" && call.result().size(-1) == 1;
  return one_per_row || ELEMENTWISE.contains(call.name());
}

// The row of `pool` at a percentile, with rows ordered by `width` values from column `first` on.
int64_t row_at(const at::Tensor& pool, int64_t first, int64_t width, uint8_t percentile) {
  const double* values = pool.const_data_ptr<double>() + first;
  const auto row = [&, stride = pool.size(1)](int64_t i) { return values + i * stride; };
  std::vector<int64_t> rows(REDRAWS);
  std::iota(rows.begin(), rows.end(), 0);
  const auto chosen = rows.begin() + (REDRAWS - 1) * std::min<int>(percentile, 100) / 100;
  std::nth_element(rows.begin(), chosen, rows.end(), [&](int64_t a, int64_t b) {
    return std::lexicographical_compare(row(a), row(a) + width, row(b), row(b) + width);
  });
  return *chosen;
}

// The lowest of a column of whole numbers. In a wide range it is moved up to one with many
// divisors, since `value % 50 == 0` is a usual way to make a rare event.
int64_t lowest_divisible(const at::Tensor& column) {
  const int64_t lowest = column.min().item<int64_t>();
  const auto numbers = column.accessor<int64_t, 1>();
  uint64_t span = 0, spacing = 0;
  for (int64_t row = 0; row < numbers.size(0); ++row) {
    const uint64_t distance = static_cast<uint64_t>(numbers[row]) - static_cast<uint64_t>(lowest);
    span = std::max(span, distance);
    spacing = std::gcd(spacing, distance);
  }
  for (const int64_t step : MANY_DIVISORS) {
    if (spacing != 1 || step * ROOM_FOR_NAMES > span) continue;
    return lowest + (step - lowest % step) % step;
  }
  return lowest;
}

// The offset of the redraw that reaches furthest to an end. `draw(offset)` makes one.
template <typename Draw>
int64_t rarest_offset(Redraw wanted, Draw draw) {
  // Discrete draws often share their extreme, so the sum decides among those.
  const auto reach = [&](const at::Tensor& drawn) {
    const at::Tensor values = drawn.to(at::kDouble);
    const double sum = values.sum().item<double>();
    if (wanted.percentile == 100) return std::pair(values.max().item<double>(), sum);
    return std::pair(-values.min().item<double>(), -sum);
  };
  int64_t best = 0;
  auto furthest = reach(draw(0));
  for (int64_t offset = 1; offset < wanted.redraws; ++offset) {
    const auto reached = reach(draw(offset));
    if (reached > furthest) {
      best = offset;
      furthest = reached;
    }
  }
  return best;
}

// Replaces the call's result. `prepare(seed)` makes the next run draw from that seed.
template <typename Prepare>
void redraw(Call& call, Redraw wanted, Prepare prepare) {
  const auto draw = [&](int64_t offset) {
    prepare(wanted.seed + static_cast<uint64_t>(offset));
    call.run_again();
    return call.result();
  };
  const at::Tensor real = call.result();
  const int64_t size = real.numel();
  if (wanted.pick == PickCode::Any || real.is_complex() || size == 0) {
    draw(0);
    return;
  }
  if (wanted.pick == PickCode::Rarest) {
    // Any other op mixes data into its result, or has no rare value.
    draw(ELEMENTWISE.contains(call.name()) ? rarest_offset(wanted, draw) : 0);
    return;
  }
  at::Tensor pool = at::empty({REDRAWS, size}, real.options());
  for (int64_t i = 0; i < REDRAWS; ++i) pool[i].copy_(draw(i).reshape(-1));
  pool = pool.cpu();
  const bool is_by_value = wanted.pick == PickCode::EachValue || size == 1;
  // The largest unsigned numbers would pass for negative ones.
  const bool is_whole = WHOLE_NUMBERS.contains(call.name()) && real.scalar_type() != at::kUInt64;
  if (is_by_value && is_whole && wanted.percentile == 0) {
    const at::Tensor numbers = pool.to(at::kLong);
    const at::Tensor picked = at::empty({size}, numbers.options());
    for (int64_t i = 0; i < size; ++i) picked[i].fill_(lowest_divisible(numbers.select(1, i)));
    call.result().copy_(picked.view(real.sizes()));
    return;
  }
  const at::Tensor order = pool.to(at::kDouble).nan_to_num();
  if (wanted.pick == PickCode::WholeDraw || !is_elementwise(call)) {
    draw(row_at(order, 0, size, wanted.percentile));
    return;
  }
  // The chosen values gather in row 0, as bytes, since not every type has an indexing kernel.
  auto* const data = static_cast<char*>(pool.data_ptr());
  const int64_t item = pool.element_size();
  for (int64_t i = 0; i < size; ++i) {
    const int64_t row = row_at(order, i, 1, wanted.percentile);
    std::memmove(data + i * item, data + (row * size + i) * item, item);
  }
  call.result().copy_(pool[0].view(real.sizes()));
}

Redraw report(const Call& call, const State& before, const State& after, bool is_noise) {
  const at::Tensor result = call.result();
  const bool is_wanted = is_noise && seedprobe_watching().wants_noise;
  const at::Tensor dense = is_wanted ? result.cpu().contiguous() : at::Tensor();
  return seedprobe_on_draw(&before, &after, bytes(call.name()), result.numel(),
                           is_wanted ? values_of(dense) : Bytes{});
}

void offer_result(const Call& call) {
  if (!seedprobe_watching().exchanges_noise) return;
  seedprobe_on_result(call.has_one_result() ? new at::Tensor(call.result()) : nullptr);
}

// Whether a CUDA graph is being captured, during which a generator cannot be read or reseeded. A
// replay then shows as a gap. Older releases cannot be asked without linking to libtorch_cuda.
template <typename Guard = c10::impl::DeviceGuardImplInterface>
bool is_capturing(c10::Device device) {
  if constexpr (requires(const Guard& guard, c10::Stream it) { guard.isStreamCapturing(it); }) {
    const Guard* guard = c10::impl::getDeviceGuardImpl(device.type());
    return device.is_cuda() && guard->isStreamCapturing(guard->getStream(device));
  }
  return false;
}

void watch_generator(Call& call) {
  const auto generator = call.generator();
  if (!generator || is_capturing(generator->device())) return call.run();
  const SavedState before = snapshot(*generator);
  const bool is_fill = call.is_fill();
  if (seedprobe_may_redraw(&before.state)) call.save_arguments();
  call.run();
  const SavedState after = snapshot(*generator);
  // Most tagged ops that run never draw: attention without dropout, for one.
  if (before.state.engine.view() == after.state.engine.view()) return;
  const Redraw wanted = report(call, before.state, after.state, is_fill);
  if (wanted.pick != PickCode::Real) {
    redraw(call, wanted, [&](uint64_t seed) { reseed(*generator, seed); });
    restore(*generator, after);
  }
  offer_result(call);
}

// Runs and reports a stateless op, which takes `(self, key, ...)`. Its key is all of its state.
void watch_key(Call& call) {
  constexpr size_t KEY = 1;
  call.save_arguments();
  const at::Tensor key = call.saved_argument(KEY).toTensor();
  call.run();
  if (key.is_meta()) return;
  const at::Tensor words = key.cpu().contiguous();
  const State state{
      .slot = 0,
      .seed = 0,
      .engine = values_of(words),
      .gpu = key.is_cpu() ? -1 : key.device().index(),
      .kind = GeneratorKind::Stateless,
      .fresh = true,
  };
  const Redraw wanted = report(call, state, state, true);
  const auto use_key_from = [&](uint64_t seed) {
    const at::Tensor other = at::empty(words.sizes(), words.options());
    std::independent_bits_engine<std::mt19937_64, 8, unsigned> random(seed);
    std::generate_n(static_cast<uint8_t*>(other.data_ptr()), other.nbytes(), std::ref(random));
    call.saved_argument(KEY) = other.to(key.device());
  };
  if (wanted.pick != PickCode::Real) redraw(call, wanted, use_key_from);
  offer_result(call);
}

// The lock held across a whole draw, or one thread's draw would look like a gap in another's.
std::mutex drawing;

template <void (*Watch)(Call&)>
void kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  Call call(op, keys, *stack);
  if (inside_tap || !seedprobe_watching().draws) return call.run();
  std::lock_guard lock(drawing);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  struct Inside {
    Inside() { inside_tap = true; }
    ~Inside() { inside_tap = false; }
  } inside;
  Watch(call);
}

// Whether an op has a kernel of its own and room for the tap's. Composite ops end in one that has:
// `randn` arrives as `normal_`. The few with a BackendSelect kernel are left to the check for gaps.
bool can_tap(const c10::OperatorHandle& op) {
  using Key = c10::DispatchKey;
  return op.hasSchema() && !op.hasKernelForDispatchKey(Key::BackendSelect) &&
         (op.hasKernelForDispatchKey(Key::CPU) || op.hasKernelForDispatchKey(Key::CUDA));
}

bool is_stateless(const c10::FunctionSchema& schema) {
  return schema.name().starts_with("aten::_philox_") && schema.is_mutable() &&
         schema.argumentIndexWithName("key") == 1;
}

// Whether an op is tagged as random but cannot draw. Tapping these would run attention under the
// lock.
bool never_draws(const c10::FunctionSchema& schema) {
  return schema.name() == "aten::_fused_sdp_choice" ||
         schema.name() == "aten::_scaled_dot_product_flash_attention_for_cpu";
}

void tap_random_ops() {
  // BackendSelect lies below autograd and above every backend, so one kernel serves CPU and CUDA.
  // Destroying the library would remove the kernels, so it is leaked.
  auto& library = *new torch::Library(torch::Library::IMPL, "aten",
                                      c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const auto& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findOp(name);
    if (!name.name.starts_with("aten::") || !op || !can_tap(*op)) continue;
    using torch::CppFunction;
    if (is_stateless(op->schema())) {
      library.impl(c10::toString(name).c_str(),
                   CppFunction::makeFromBoxedFunction<kernel<watch_key>>());
    } else if (op->hasTag(at::Tag::nondeterministic_seeded) && !never_draws(op->schema())) {
      library.impl(c10::toString(name).c_str(),
                   CppFunction::makeFromBoxedFunction<kernel<watch_generator>>());
    }
  }
}

}  // namespace

extern "C" const char* seedprobe_install_tap() {
  return guarded([] {
    wrap_generators();
    tap_random_ops();
  });
}

}  // namespace seedprobe
