// For `--locate`: shows the operands of each op that the renderer, or autograd, calls.

#include <ATen/Context.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/util/Flags.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "shim.h"

C10_DECLARE_bool(caffe2_cpu_allocator_do_zero_fill);

namespace seedprobe {

namespace {

enum class Use { Input, Output };

// Whether this thread is in an op. Ops are made of ops, and only the outermost has a line.
thread_local bool inside_op = false;

struct RunningOp : at::ObserverContext {
  bool is_shown = false;
  size_t results = 0;
  std::vector<c10::IValue> written;
  std::optional<c10::DeviceIndex> gpu;
};

// The last `count` values of a stack. TorchScript's calls come with the whole of its stack.
template <typename Stack>
std::span<const c10::IValue> last(const Stack& stack, size_t count) {
  return std::span(stack.data(), stack.size()).last(std::min(count, stack.size()));
}

template <typename Visit>
void each_part(const c10::IValue& value, const Visit& visit) {
  if (!value.isList()) return visit(value);
  for (const auto& item : value.toListRef()) each_part(item, visit);
}

// Whether an operand's values cannot be read, so that two calls cannot be shown to be alike.
bool is_opaque(const c10::IValue& part) {
  if (part.isStorage() || part.isObject() || part.isCapsule()) return true;
  if (!part.isTensor() || !part.toTensor().defined()) return false;
  return part.toTensor().is_meta() || part.toTensor().is_nested();
}

void show_tensor(Use use, std::string_view argument, at::Tensor tensor) {
  if (tensor.is_quantized()) tensor = tensor.int_repr();
  if (tensor.is_mkldnn()) tensor = tensor.to_dense();
  if (tensor.layout() != at::kStrided) {
    const at::Tensor sparse = tensor.is_sparse() ? tensor : tensor.to_sparse();
    show_tensor(use, argument, sparse._indices());
    return show_tensor(use, argument, sparse._values());
  }
  if (tensor._is_zerotensor()) tensor = tensor.clone();
  auto* dense = new at::Tensor(tensor.detach().cpu().resolve_conj().resolve_neg().contiguous());
  seedprobe_on_operand(use == Use::Output, bytes(argument), dense, values_of(*dense));
}

void show(Use use, std::string_view argument, const c10::IValue& value) {
  each_part(value, [&](const c10::IValue& part) {
    if (part.isTensor()) {
      if (part.toTensor().defined() && !is_opaque(part)) show_tensor(use, argument, part.toTensor());
    } else if (!part.isGenerator()) {
      std::ostringstream text;
      text << part;
      seedprobe_on_operand(use == Use::Output, bytes(argument), nullptr, bytes(text.str()));
    }
  });
}

// The number of an op's autograd node, made unique across threads. Negative if it makes none.
int64_t sequence(uint64_t thread, const at::RecordFunction& call) {
  return call.seqNr() < 0 ? -1 : static_cast<int64_t>(thread << 40) + call.seqNr();
}

std::unique_ptr<at::ObserverContext> began(const at::RecordFunction& call) {
  if (inside_op || inside_tap) return nullptr;
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    seedprobe_on_node(bytes(call.name()), sequence(call.forwardThreadId(), call));
    return nullptr;
  }
  const auto schema = call.operator_schema();
  // The ops of a backward pass are what this one is made of.
  if (!schema || schema->name() == "aten::_backward") return nullptr;
  inside_op = true;
  auto running = std::make_unique<RunningOp>();
  running->results = schema->returns().size();
  const auto inputs = last(call.inputs(), schema->arguments().size());
  bool opaque = inputs.size() != schema->arguments().size();
  for (const auto& input : inputs) {
    each_part(input, [&](const c10::IValue& part) {
      opaque |= is_opaque(part);
      if (part.isTensor() && part.toTensor().defined() && part.toTensor().is_cuda()) {
        running->gpu = part.toTensor().device().index();
      }
    });
  }
  running->is_shown =
      !opaque && seedprobe_on_op(bytes(schema->name()), sequence(call.threadId(), call));
  for (size_t i = 0; running->is_shown && i < inputs.size(); ++i) {
    const c10::Argument& argument = schema->arguments()[i];
    if (argument.alias_info() && argument.alias_info()->isWrite()) {
      running->written.push_back(inputs[i]);
    }
    if (!argument.is_out()) show(Use::Input, argument.name(), inputs[i]);
  }
  return running;
}

// Zeroes a new, uninitialised CUDA tensor. The CPU's allocator does this itself.
void zero_if_empty(const at::RecordFunction& call) {
  if (!std::string_view(call.name()).starts_with("aten::empty") || call.outputs().empty()) return;
  const c10::IValue& made = call.outputs().back();
  if (made.isTensor() && made.toTensor().is_cuda() && made.toTensor().layout() == at::kStrided) {
    const at::RecordFunctionGuard unrecorded(false);
    made.toTensor().detach().zero_();
  }
}

void ended(const at::RecordFunction& call, at::ObserverContext* context) {
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) return seedprobe_on_node({}, -1);
  zero_if_empty(call);
  const auto* running = static_cast<const RunningOp*>(context);
  if (!running) return;
  struct Leave {
    ~Leave() { inside_op = false; }
  } leave;
  if (!running->is_shown) return;
  // A copy to the host may still be on its way.
  if (running->gpu) at::detail::getCUDAHooks().deviceSynchronize(*running->gpu);
  const auto& stack = running->results ? call.outputs() : running->written;
  const auto outputs = last(stack, running->results ? running->results : stack.size());
  for (const auto& value : outputs) show(Use::Output, "", value);
  seedprobe_on_op_end();
}

// Runs `body`, and exits if it throws. torch would only log the exception, and a record with holes
// would blame the wrong op.
template <typename Body>
void or_exit(Body&& body) {
  if (const char* message = guarded(body)) {
    std::fprintf(stderr, "seedprobe-tch: cannot record an op: %s\n", message);
    std::_Exit(1);
  }
}

}  // namespace

extern "C" const char* seedprobe_watch_ops() {
  return guarded([] {
    const bool zeroed = std::exchange(FLAGS_caffe2_cpu_allocator_do_zero_fill, true);
    on_undo([=] { FLAGS_caffe2_cpu_allocator_do_zero_fill = zeroed; });
    const auto start = [](const at::RecordFunction& call) {
      std::unique_ptr<at::ObserverContext> context;
      or_exit([&] { context = began(call); });
      return context;
    };
    const auto end = [](const at::RecordFunction& call, at::ObserverContext* context) {
      or_exit([&] { ended(call, context); });
    };
    const at::CallbackHandle callback = at::addGlobalCallback(
        at::RecordFunctionCallback(start, end)
            .needsInputs(true)
            .needsOutputs(true)
            .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
    on_undo([=] { at::removeCallback(callback); });
  });
}

}  // namespace seedprobe
