// Loads and calls a TorchScript module, which tch cannot hand a generator, and reads its stack.

#include <ATen/core/grad_mode.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/csrc/jit/serialization/import.h>

#include <limits>
#include <sstream>
#include <unordered_map>

#include "shim.h"

namespace seedprobe {

// A parameter of `forward`.
struct Parameter {
  Bytes name;
  Bytes annotation;
  bool has_default;
};

// A value that a module holds.
struct Attribute {
  Bytes name;
  Bytes holder;  // `parameter`, `buffer` or `attribute`.
  Bytes sample;  // Equal for equal values.
};

// A keyword argument for `forward`.
struct Argument {
  Bytes name;
  const Value& value;
};

// One level of the TorchScript stack: an offset into the text of a function.
struct ScriptFrame {
  Bytes function;
  Bytes file;
  Bytes source;
  uint64_t first_line;
  uint64_t offset;
  Bytes callee;  // What the saved code calls here, such as `torch.dropout`.
};

namespace {

template <typename Visit>
void each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const auto& item : value.toListRef()) each_tensor(item, visit);
  } else if (value.isTuple()) {
    for (const auto& item : value.toTupleRef().elements()) each_tensor(item, visit);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) each_tensor(entry.value(), visit);
  }
}

// A value as text, or up to some thousands of the numbers of each tensor in it.
std::string sample_of(const c10::IValue& value) {
  constexpr int64_t most_numbers = 4096;
  std::ostringstream sample;
  each_tensor(value, [&](const at::Tensor& tensor) {
    if (tensor.layout() != at::kStrided || tensor.is_quantized()) return;
    const int64_t count = tensor.numel();
    const at::Tensor some = tensor.detach().reshape(-1).slice(0, 0, count, count / most_numbers | 1);
    sample << tensor.sizes() << values_of(some.cpu().contiguous()).view();
  });
  if (sample.view().empty() && !value.isTensor()) sample << (value.isObject() ? "object" : value);
  return sample.str();
}

// Where a piece of the saved code came from, or the piece itself if the model does not say.
torch::jit::SourceRange in_python(const torch::jit::SourceRange& saved) {
  // The name of a free function maps to nothing, but the bracket after it maps to the call.
  for (const size_t offset : {saved.start(), saved.end()}) {
    if (offset >= saved.source()->size()) break;
    const auto found =
        torch::jit::SourceRange(saved.source(), offset, offset).findSourceRangeThatGenerated();
    if (found && found->source() && !found->source()->filename().value_or("").empty()) return *found;
  }
  return saved;
}

}  // namespace

extern "C" {

const char* seedprobe_script_load(Bytes path, Bytes device, Value& made) {
  return guarded([&] {
    // The JIT optimises a graph after profiling its first run, which can change the low digits of
    // the second. Profiling forever makes every call compute what a first call does.
    torch::jit::getNumProfiledRuns() = std::numeric_limits<int32_t>::max();
    const c10::Device target{std::string(device.view())};
    auto module = torch::jit::load(std::string(path.view()), target);
    TORCH_CHECK(module.find_method("forward"), "the module has no `forward` method");
    *made = module._ivalue();
  });
}

const char* seedprobe_script_parameters(const Value& module, const Visitor<Parameter>& visit) {
  return guarded([&] {
    const auto forward = module->toModule().get_method("forward");
    const auto& arguments = forward.function().getSchema().arguments();
    for (const auto& argument : c10::ArrayRef(arguments).slice(1)) {
      const std::string annotation = argument.type()->annotation_str();
      visit({bytes(argument.name()), bytes(annotation), argument.default_value().has_value()});
    }
  });
}

const char* seedprobe_script_attributes(const Value& value, const Visitor<Attribute>& visit) {
  return guarded([&] {
    const auto module = value->toModule();
    std::unordered_map<std::string, std::string_view> holders;
    for (const auto& it : module.named_parameters()) holders[it.name] = "parameter";
    for (const auto& it : module.named_buffers()) holders[it.name] = "buffer";
    for (const auto& it : module.named_attributes()) {
      const auto holder = holders.try_emplace(it.name, "attribute").first->second;
      visit({bytes(it.name), bytes(holder), bytes(sample_of(it.value))});
    }
  });
}

// Gives `visit` each tensor of the result as a new object, which tch's `Tensor` then owns.
const char* seedprobe_script_call(Value& module, const Argument* given, size_t count,
                                  const Visitor<at::Tensor*>& visit) {
  return guarded([&] {
    torch::jit::Kwargs arguments;
    for (size_t i = 0; i < count; ++i) arguments.emplace(given[i].name.view(), *given[i].value);
    const at::NoGradGuard no_grad;
    each_tensor(module->toModule().forward({}, arguments),
                [&](const at::Tensor& tensor) { visit(new at::Tensor(tensor)); });
  });
}

// Visits a number for each level of this thread's TorchScript stack. Together they identify the
// stack within this process, at a small part of the cost of describing it.
const char* seedprobe_script_stack_key(const Visitor<uintptr_t>& visit) {
  return guarded([&] {
    for (const auto& entry : torch::jit::currentCallstack()) {
      visit(reinterpret_cast<uintptr_t>(entry.range.source().get()));
      visit(entry.range.start());
    }
  });
}

// Visits the stack from the inside out, at the lines of the Python that the module was made from.
const char* seedprobe_script_stack(const Visitor<ScriptFrame>& visit) {
  return guarded([&] {
    for (const auto& entry : torch::jit::currentCallstack()) {
      if (!entry.range.source()) continue;
      const auto range = in_python(entry.range);
      const std::string file = range.source()->filename().value_or("");
      const std::string source = range.source()->text_str().str();
      const std::string callee = entry.range.text().str();
      // libtorch keeps the function's name in the field called `filename`.
      visit({bytes(entry.filename), bytes(file), bytes(source), range.source()->starting_line_no(),
             range.start(), bytes(callee)});
    }
  });
}

// Visits the TorchScript modules that this thread is in, from the outside in.
const char* seedprobe_script_modules(const Visitor<Bytes>& visit) {
  return guarded([&] {
    for (const auto& module : torch::jit::currentModuleHierarchy()) visit(bytes(module));
  });
}

}  // extern "C"
}  // namespace seedprobe
