// What the C++ files share with each other, and with src/tap/ffi.rs, which mirrors the structs.
//
// The shim holds only what tch cannot reach. It decides nothing: it shows generator states and ops
// to the hooks, and does what they answer.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace seedprobe {

struct Bytes {
  const char* data;
  size_t size;

  std::string_view view() const { return {data, size}; }
};

inline Bytes bytes(std::string_view text) {
  return {text.data(), text.size()};
}

// The values of a contiguous tensor on the CPU.
inline Bytes values_of(const at::Tensor& dense) {
  if (dense.numel() == 0) return {};
  return {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()};
}

// A Rust closure that takes each item of a list.
template <typename T>
struct Visitor {
  void* closure;
  void (*call)(void*, const T*);

  void operator()(const T& item) const { call(closure, &item); }
};

// A value that Rust owns and lends: a generator, a module or an argument.
using Value = std::unique_ptr<c10::IValue>;
static_assert(sizeof(Value) == sizeof(c10::IValue*));

enum class GeneratorKind : uint8_t { Default, Explicit, Stateless };

// A generator at one moment.
struct State {
  uint64_t slot;
  uint64_t seed;
  Bytes engine;     // Equal bytes draw equal numbers.
  int32_t gpu;      // Negative on the CPU.
  GeneratorKind kind;
  bool fresh;       // Nothing was drawn since the last seeding.
};

enum class PickCode : uint8_t {
  Real,       // The draw's own values.
  Any,        // One redraw.
  EachValue,  // For each value, the one at a percentile of many redraws.
  WholeDraw,  // The redraw at a percentile of many.
  Rarest,     // The redraw with the lowest least value, or at 100 the highest greatest.
};

// Which values a draw should give. Redraws start from `seed`.
struct Redraw {
  uint64_t seed;
  uint32_t redraws;  // How many the rarest is looked for among.
  PickCode pick;
  uint8_t percentile;
};

// What the active session wants of the tap. All false between sessions.
struct Watching {
  bool draws;
  bool wants_noise;
  bool exchanges_noise;
};

// The hooks, which src/tap/hooks.rs defines.
extern "C" {
Watching seedprobe_watching();
// A generator's state was read. The hook owns `copy`, and keeps the generator alive with it.
void seedprobe_on_read(const State*, c10::IValue* copy);
void seedprobe_on_show(const State*);
// Shows the GPUs' default generators. False if one cannot be read.
bool seedprobe_before_global_seeding();
void seedprobe_on_seeding(const State* before, const State* after);
// Whether the next draw from a generator may get other values, so that its op must be run again.
bool seedprobe_may_redraw(const State* before);
// `noise` has the values if they are wanted and no arithmetic went into them, and is else empty.
Redraw seedprobe_on_draw(const State* before, const State* after, Bytes op, uint64_t values,
                         Bytes noise);
// Follows each draw if noise is exchanged. The hook may overwrite `result`, which is null for an op
// that has several.
void seedprobe_on_result(at::Tensor* result);
void seedprobe_on_swap(uint64_t slot, uint64_t other_slot);
// The renderer is turning a flag off. True if the session holds it on, and has noted the attempt.
bool seedprobe_holds_flag(Bytes flag);
// An op begins. If this returns true, its operands are shown and its end is reported.
bool seedprobe_on_op(Bytes name, int64_t sequence);
// `values` are those of `tensor`, which the hook owns, or with no tensor the operand as text.
void seedprobe_on_operand(bool is_output, Bytes argument, at::Tensor* tensor, Bytes values);
void seedprobe_on_op_end();
// A node of the backward pass begins, or with no name ends.
void seedprobe_on_node(Bytes name, int64_t sequence);
}

// Set while this thread runs a tapped op, so that the ops nested in it and the reseeding that a
// redraw needs are not reported.
extern thread_local bool inside_tap;

// A `State` that owns its bytes.
struct SavedState {
  at::Tensor storage;
  State state;
};

SavedState snapshot(at::Generator generator);
void restore(at::Generator generator, const SavedState& saved);
void reseed(at::Generator generator, uint64_t seed);
void wrap_generators();

// Adds a step to those that put libtorch's settings back when the session ends.
void on_undo(std::function<void()> step);

// Runs `body` and catches its exceptions, none of which may unwind into Rust. Returns null, or a
// message that lasts until this thread's next failure.
template <typename Body>
const char* guarded(Body&& body) noexcept {
  static thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    message = error.what_without_backtrace();
  } catch (const std::exception& error) {
    message = error.what();
  }
  return message.c_str();
}

}  // namespace seedprobe
