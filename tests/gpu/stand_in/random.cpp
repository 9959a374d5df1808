// The kernels of the ops that draw. torch's own CUDA code runs first, and moves the Philox offset.
// The values then come from a CPU generator, whose seed is a hash of the Philox state before the
// op.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/repeat_interleave.h>

#include <cmath>
#include <random>

#include "device.h"
#include "kernels.h"

namespace stand_in {
namespace {

using c10::IValue;

// Works out an op's first results from its arguments, with this generator.
using Draw = void (*)(const c10::OperatorHandle&, Stack&, const at::Generator&);

// A generator for the state that a kernel was handed. In a graph, that lies in the device's memory,
// where torch writes it before each replay.
at::Generator generator_for(const at::PhiloxCudaState& state) {
  const auto read = [&](at::PhiloxCudaState::Payload field) {
    return state.captured_ ? *static_cast<uint64_t*>(on_host(field.ptr)) : field.val;
  };
  const uint64_t seed = read(state.seed_), offset = read(state.offset_) + state.offset_intragraph_;
  std::seed_seq words{seed, seed >> 32, offset, offset >> 32};
  return at::detail::createCPUGenerator(std::mt19937(words)());
}

IValue argument(const c10::OperatorHandle& op, const Stack& arguments, const char* name) {
  const auto place = op.schema().argumentIndexWithName(name);
  return place ? arguments[*place] : IValue();
}

// Ones and zeros in the shape of `like`, of which a share of `dropped` are zeros.
at::Tensor mask(const at::Tensor& like, double dropped, const at::Generator& generator) {
  at::Tensor kept = at::empty_like(like, at::kFloat);
  if (dropped == 0) return kept.fill_(1);
  // Past the dispatcher's upper keys, where a recorder would see a draw on the CPU.
  Stack call{kept, 1 - dropped, generator};
  on_cpu(c10::Dispatcher::singleton().findSchemaOrThrow("aten::bernoulli_", "float"))(call);
  return kept;
}

void draw_on_cpu(const c10::OperatorHandle& op, Stack& stack, const at::Generator& generator) {
  stack[*op.schema().argumentIndexWithName("generator")] = generator;
  on_cpu(op)(stack);
}

void drop_out(const c10::OperatorHandle&, Stack& stack, const at::Generator& generator) {
  const at::Tensor input = stack[0].toTensor();
  const double dropped = stack[2].isNone() || stack[2].toBool() ? stack[1].toDouble() : 0;
  const at::Tensor kept = mask(input, dropped, generator);
  stack = {input * kept * (dropped < 1 ? 1 / (1 - dropped) : 0), kept};
}

void attend(const c10::OperatorHandle& op, Stack& stack, const at::Generator& generator) {
  const at::Tensor query = stack[0].toTensor().to(at::kFloat);
  const auto for_each_head = [&](const IValue& value) {
    return value.toTensor()
        .to(at::kFloat)
        .repeat_interleave(query.size(1) / value.toTensor().size(1), 1);
  };
  const IValue scale = argument(op, stack, "scale"), bias = argument(op, stack, "attn_bias");
  at::Tensor scores = query.matmul(for_each_head(stack[1]).transpose(-1, -2));
  scores *= scale.isNone() ? 1 / std::sqrt(query.size(-1)) : scale.toDouble();
  if (bias.isTensor() && bias.toTensor().defined()) scores += bias.toTensor();
  if (argument(op, stack, "is_causal").toBool()) {
    scores.masked_fill_(at::ones_like(scores, at::kBool).triu(1), -INFINITY);
  }
  const double dropped = argument(op, stack, "dropout_p").toDouble();
  const at::Tensor weights = scores.softmax(-1).nan_to_num() * mask(scores, dropped, generator);
  stack = {weights.matmul(for_each_head(stack[2])) / (1 - dropped)};
}

class RandomKernel : public c10::OperatorKernel {
 public:
  RandomKernel(const c10::OperatorHandle& op, Draw draw)
      : real_(op.getComputedKernelForDispatchKey(c10::DispatchKey::CUDA)), draw_(draw) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const Stack arguments = take_arguments(op, *stack);
    const at::PhiloxCudaState state = state_before(op, arguments);
    Stack results = arguments;
    real_.callBoxed(op, keys, &results);
    const auto compute = [op, state, draw = draw_](Stack& own) {
      draw(op, own, generator_for(state));
    };
    for (IValue& result : launch(op, arguments, compute, results))
      stack->push_back(std::move(result));
  }

 private:
  static at::PhiloxCudaState state_before(const c10::OperatorHandle& op, const Stack& arguments) {
    const IValue given = argument(op, arguments, "generator");
    const c10::Device device =
        std::ranges::find_if(arguments, &IValue::isTensor)->toTensor().device();
    const auto own = given.isGenerator() ? std::optional(given.toGenerator()) : std::nullopt;
    const at::Generator& shared = at::cuda::detail::getDefaultCUDAGenerator(device.index());
    auto* generator = at::get_generator_or_default<at::CUDAGeneratorImpl>(own, shared);
    std::lock_guard lock(generator->mutex_);
    return generator->philox_cuda_state(0);
  }

  c10::SafeKernelFunction real_;
  Draw draw_;
};

Draw draw_for(const c10::OperatorHandle& op) {
  const std::string name = c10::toString(op.operator_name());
  if (op.schema().argumentIndexWithName("generator")) return draw_on_cpu;
  if (name == "aten::native_dropout") return drop_out;
  const bool is_attention = name == "aten::_scaled_dot_product_flash_attention" ||
                            name == "aten::_scaled_dot_product_efficient_attention";
  return is_attention ? attend : nullptr;
}

}  // namespace

std::optional<torch::CppFunction> random_kernel(const c10::OperatorHandle& op) {
  const Draw draw = draw_for(op);
  if (!draw) return std::nullopt;
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<RandomKernel>(op, draw));
}

}  // namespace stand_in
