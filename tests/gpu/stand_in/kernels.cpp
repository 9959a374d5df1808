// Gives values to the devices' tensors: each of aten's CUDA kernels is replaced by the CPU's.

#include "kernels.h"

#include <ATen/Context.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <set>

#include "device.h"

namespace stand_in {
namespace {

using c10::DispatchKey;
using c10::IValue;

// The ops that launch no kernel, and so work as they are.
const std::set<std::string> KEPT{
    "aten::_efficientzerotensor",
    "aten::_fused_sdp_choice",
    "aten::_local_scalar_dense",
    "aten::empty",
    "aten::empty_strided",
    "aten::is_pinned",
    "aten::is_set_to",
    "aten::record_stream",
    "aten::resize_",
    "aten::set_",
};

// The ops that reach their CUDA code through a kernel for all devices.
const std::set<std::string> COMPOSITES{"aten::_convolution", "aten::_fused_rms_norm",
                                       "aten::convolution", "aten::convolution_backward",
                                       "aten::copy_"};

// The ops whose tensors may lie on several devices.
const std::set<std::string> ACROSS_DEVICES{"aten::bernoulli_", "aten::copy_"};

// Hides the ops that a kernel runs from autograd, from Python and from whoever records ops.
struct InsideKernel {
  c10::impl::ForceDispatchKeyGuard keys{
      c10::default_included_set,
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
  at::DisableRecordFunctionGuard unrecorded;
};

// A CPU tensor on the same memory, which it does not keep alive. Resizing moves it elsewhere.
at::Tensor host_view(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda()) return tensor;
  const c10::Storage& memory = tensor.storage();
  c10::Storage storage(c10::Storage::use_byte_size_t(), memory.nbytes(),
                       c10::DataPtr(on_host(memory.data()), at::kCPU), c10::GetCPUAllocator(),
                       true);
  auto view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), DispatchKey::CPU,
                                                       tensor.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                    tensor.storage_offset());
  view._set_conj(tensor.is_conj());
  view._set_neg(tensor.is_neg());
  return view;
}

template <typename Change>
IValue with_tensors(const IValue& value, const Change& change) {
  if (value.isTensor())
    return value.toTensor().defined() ? change(value.toTensor()) : value.toTensor();
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& item : value.toListRef()) list.push_back(with_tensors(item, change));
  return list;
}

std::vector<at::Tensor> tensors_in(const Stack& values) {
  std::vector<at::Tensor> found;
  for (const IValue& value : values) {
    with_tensors(value, [&](const at::Tensor& tensor) { return found.emplace_back(tensor); });
  }
  return found;
}

Stack host_views(const Stack& values) {
  Stack views;
  for (const IValue& value : values) {
    views.push_back(value.isDevice() ? c10::Device(at::kCPU) : with_tensors(value, host_view));
  }
  return views;
}

// The arguments that an op writes to.
Stack written(const c10::FunctionSchema& schema, const Stack& arguments) {
  Stack found;
  for (size_t place = 0; place < arguments.size(); ++place) {
    const c10::AliasInfo* alias = schema.arguments()[place].alias_info();
    if (alias && alias->isWrite()) found.push_back(arguments[place]);
  }
  return found;
}

// The device that an op runs on. As on a card, a CPU tensor may join in only as a single number.
c10::Device device_for(const c10::FunctionSchema& schema, const Stack& arguments) {
  const auto tensors = tensors_in(arguments);
  const auto first = std::ranges::find_if(tensors, &at::Tensor::is_cuda);
  if (first == tensors.end()) {
    const auto named = std::ranges::find_if(arguments, &IValue::isDevice);
    return named == arguments.end() ? at::kCUDA : named->toDevice();
  }
  for (const IValue& value : ACROSS_DEVICES.contains(schema.name()) ? Stack() : arguments) {
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    const at::Tensor& tensor = value.toTensor();
    TORCH_CHECK(tensor.device() == first->device() || (tensor.is_cpu() && tensor.dim() == 0),
                "Expected all tensors to be on the same device, but ", schema.name(), " got ",
                first->device(), " and ", tensor.device());
  }
  return first->device();
}

// Copies each of `from` to its counterpart, unless they are one already.
void copy_each(const Stack& to, const Stack& from) {
  const auto targets = tensors_in(to), sources = tensors_in(from);
  for (size_t place = 0; place < std::min(targets.size(), sources.size()); ++place) {
    const at::Tensor &target = targets[place], &source = sources[place];
    if (target.numel() != source.numel() || source.data_ptr() != on_host(target.data_ptr()) ||
        target.sizes() != source.sizes() || target.strides() != source.strides()) {
      const at::Tensor values = source.clone();
      host_view(target.sizes() == source.sizes() ? target : target.resize_(source.sizes()))
          .copy_(values);
    }
  }
}

// The device's counterparts of an op's results: an argument that it wrote to, or else new memory.
Stack results_for(const c10::FunctionSchema& schema, const Stack& arguments, const Stack& computed,
                  c10::Device device) {
  const auto make = [&](const at::Tensor& tensor) { return at::empty_like(tensor, device); };
  Stack results;
  for (size_t place = 0; place < computed.size(); ++place) {
    const c10::AliasInfo* alias = schema.returns()[place].alias_info();
    const auto is_same = [&](const c10::Argument& it) {
      return it.alias_info() && *it.alias_info() == *alias;
    };
    const auto& named = schema.arguments();
    results.push_back(alias ? arguments[std::ranges::find_if(named, is_same) - named.begin()]
                            : with_tensors(computed[place], make));
  }
  return results;
}

// A captured op runs at once, since later ones need its shapes. On a card it would write nothing
// yet.
void restore_after_capture(const Stack& values) {
  for (const at::Tensor& tensor : tensors_in(values)) {
    if (tensor.is_cuda()) {
      at_end_of_capture([view = host_view(tensor), before = host_view(tensor).clone()] {
        const InsideKernel inside;
        view.copy_(before);
      });
    }
  }
}

void plain_kernel(const c10::OperatorHandle& op, Stack* stack) {
  for (IValue& result : launch(op, take_arguments(op, *stack), on_cpu(op)))
    stack->push_back(std::move(result));
}

bool is_replaced(const c10::OperatorHandle& op) {
  if (!op.hasSchema() || !op.schema().name().starts_with("aten::")) return false;
  const c10::FunctionSchema& schema = op.schema();
  const auto is_view = [](const c10::Argument& it) {
    return it.alias_info() && !it.alias_info()->isWrite();
  };
  if (KEPT.contains(schema.name()) || std::ranges::any_of(schema.returns(), is_view)) return false;
  return op.hasKernelForDispatchKey(DispatchKey::CUDA) ||
         (COMPOSITES.contains(schema.name()) && schema.overload_name().empty());
}

// Replaces the kernels as this library is loaded.
const struct Replacement : c10::WarningHandler {
  // torch warns of each kernel that is replaced.
  void process(const c10::Warning&) override {}

  Replacement() {
    const c10::WarningUtils::WarningHandlerGuard silence(this);
    auto& library =
        *new torch::Library(torch::Library::IMPL, "aten", DispatchKey::CUDA, __FILE__, __LINE__);
    auto& dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
      const auto op = dispatcher.findOp(name);
      if (!op || !is_replaced(*op)) continue;
      auto kernel = op->hasTag(at::Tag::nondeterministic_seeded)
                        ? random_kernel(*op)
                        : torch::CppFunction::makeFromBoxedFunction<plain_kernel>();
      if (kernel) library.impl(c10::toString(name).c_str(), std::move(*kernel));
    }
    // There is no cuDNN, so torch must choose its own attention and batch norm.
    at::globalContext().setUserEnabledCuDNN(false);
    at::globalContext().setSDPUseCuDNN(false);
  }
} replacement;

}  // namespace

Compute on_cpu(const c10::OperatorHandle& op) {
  return [op](Stack& stack) { op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), &stack); };
}

Stack take_arguments(const c10::OperatorHandle& op, Stack& stack) {
  return torch::jit::pop(stack, op.schema().arguments().size());
}

Stack launch(const c10::OperatorHandle& op, const Stack& arguments, Compute compute,
             Stack results) {
  const c10::FunctionSchema& schema = op.schema();
  const InsideKernel inside;
  const c10::Device device = device_for(schema, arguments);
  const c10::cuda::CUDAGuard chosen(device);
  const bool is_captured =
      c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
  const Stack targets = written(schema, arguments), inputs = host_views(arguments);
  TORCH_CHECK(!is_captured || std::ranges::all_of(tensors_in(targets), &at::Tensor::is_cuda),
              "Cannot copy from CUDA to the CPU during CUDA graph capture");
  if (is_captured) restore_after_capture(targets);
  Stack computed = inputs;
  compute(computed);
  copy_each(targets, written(schema, inputs));
  if (results.empty()) results = results_for(schema, arguments, computed, device);
  if (is_captured) restore_after_capture(results);
  copy_each(results, computed);
  if (!is_captured) return results;

  // A graph keeps addresses, and no tensor.
  add_to_graph([compute, inputs = host_views(arguments), outputs = host_views(results)] {
    const InsideKernel inside;
    Stack computed = inputs;
    compute(computed);
    copy_each(outputs, computed);
  });
  return results;
}

}  // namespace stand_in
