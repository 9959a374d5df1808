// Loads and calls a TorchScript module, which tch cannot hand a generator, and reads its stack.

#include <ATen/core/grad_mode.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/csrc/jit/serialization/import.h>

#include <limits>

#include "shim.h"

namespace seedprobe {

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

const char* seedprobe_script_load(const char* path, const char* device, torch::jit::Module** made) {
  return guarded([&] {
    // The JIT optimises a graph after profiling its first run, which can change the low digits of
    // the second. Profiling forever makes every call compute what a first call does.
    torch::jit::getNumProfiledRuns() = std::numeric_limits<int32_t>::max();
    auto module = torch::jit::load(std::string(path), c10::Device(device));
    TORCH_CHECK(module.find_method("forward"), "the module has no `forward` method");
    *made = new torch::jit::Module(std::move(module));
  });
}

void seedprobe_script_free(torch::jit::Module* module) {
  delete module;
}

const char* seedprobe_script_parameters(const torch::jit::Module* module, void* context,
                                        void (*visit)(void*, Bytes name, Bytes type, bool)) {
  return guarded([&] {
    const auto& arguments = module->get_method("forward").function().getSchema().arguments();
    for (const auto& argument : c10::ArrayRef(arguments).slice(1)) {
      visit(context, bytes(argument.name()), bytes(argument.type()->annotation_str()),
            argument.default_value().has_value());
    }
  });
}

// The caller frees the result with torch-sys's `ati_free`.
c10::IValue* seedprobe_generator_value(const at::Generator* generator) {
  return new c10::IValue(*generator);
}

// Gives `visit` each tensor of the result as a new object, which tch's `Tensor` then owns.
const char* seedprobe_script_call(torch::jit::Module* module, size_t count, const Bytes* names,
                                  const c10::IValue* const* values, void* context,
                                  void (*visit)(void*, at::Tensor*)) {
  return guarded([&] {
    torch::jit::Kwargs arguments;
    for (size_t i = 0; i < count; ++i) {
      arguments.emplace(std::string(names[i].data, names[i].size), *values[i]);
    }
    const at::NoGradGuard no_grad;
    each_tensor(module->forward({}, arguments),
                [&](const at::Tensor& tensor) { visit(context, new at::Tensor(tensor)); });
  });
}

// Visits a number for each level of this thread's TorchScript stack. Together they identify the
// stack within this process, at a small part of the cost of describing it.
const char* seedprobe_script_stack_key(void* context, void (*visit)(void*, uintptr_t)) {
  return guarded([&] {
    for (const auto& entry : torch::jit::currentCallstack()) {
      visit(context, reinterpret_cast<uintptr_t>(entry.range.source().get()));
      visit(context, entry.range.start());
    }
  });
}

// Visits the stack from the inside out, at the lines of the Python that the module was made from.
const char* seedprobe_script_stack(void* context, void (*visit)(void*, const ScriptFrame*)) {
  return guarded([&] {
    for (const auto& entry : torch::jit::currentCallstack()) {
      if (!entry.range.source()) continue;
      const auto range = in_python(entry.range);
      const std::string file = range.source()->filename().value_or("");
      const std::string source = range.source()->text_str().str();
      const std::string callee = entry.range.text().str();
      // libtorch keeps the function's name in the field called `filename`.
      const ScriptFrame frame{bytes(entry.filename), bytes(file),   bytes(source),
                              range.source()->starting_line_no(), range.start(), bytes(callee)};
      visit(context, &frame);
    }
  });
}

}  // extern "C"
}  // namespace seedprobe
