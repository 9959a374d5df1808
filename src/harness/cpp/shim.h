// What the C++ files share with each other, and with src/tap/ffi.rs, which mirrors the structs.
//
// The shim holds only what tch cannot reach. It keeps no history and decides nothing: it shows
// generator states to the hooks and does what they answer.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace seedprobe {

struct Bytes {
  const char* data;
  size_t size;
};

inline Bytes bytes(std::string_view text) {
  return {text.data(), text.size()};
}

enum class Kind : uint8_t { Default, Explicit, Stateless };

// A generator at one moment.
struct State {
  uint64_t slot;
  uint64_t seed;
  Bytes engine;     // Equal bytes draw equal numbers.
  int32_t gpu;      // Negative on the CPU.
  Kind kind;
  bool fresh;       // Nothing was drawn since the last seeding.
};

enum class Pick : uint8_t {
  Real,       // The draw's own values.
  Any,        // One redraw.
  EachValue,  // For each value, the one at a percentile of many redraws.
  WholeDraw,  // The redraw at a percentile of many.
};

// Which values a draw should give. Redraws start from `seed`.
struct Redraw {
  uint64_t seed;
  Pick pick;
  uint8_t percentile;
};

struct Hooks {
  void (*seen)(const State*);
  void (*seeded)(const State* before, const State* after);
  // `noise` has the values if they are wanted and no arithmetic went into them, and is else empty.
  Redraw (*drew)(const State* before, const State* after, Bytes op, uint64_t values, Bytes noise);
  void (*swapped)(uint64_t slot, uint64_t other_slot);
  bool may_redraw;
  bool wants_noise;
};

// All null until the tap is installed.
extern Hooks hooks;

// Set while this thread runs a tapped op, so that the ops nested in it and the reseeding that a
// redraw needs are not reported.
extern thread_local bool inside_tap;

// A `State` that owns its bytes.
struct Snapshot {
  at::Tensor storage;
  State state;
};

Snapshot snapshot(at::Generator generator);
void restore(at::Generator generator, const Snapshot& saved);
void reseed(at::Generator generator, uint64_t seed);
void wrap_generators();

// No exception may unwind into Rust. Returns null, or a message that lasts until this thread's
// next failure.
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
