// What the stand-in's kernels have in common.

#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace stand_in {

using torch::jit::Stack;

// Works out an op's results from its arguments, in place and on the CPU.
using Compute = std::function<void(Stack&)>;

// The CPU's kernel for `op`.
Compute on_cpu(const c10::OperatorHandle& op);

// Takes the arguments of `op` off the stack.
Stack take_arguments(const c10::OperatorHandle& op, Stack& stack);

// Runs `compute` on the memory of the arguments, and again at each replay if a graph is being
// captured. Returns the `results`, which are made on the device unless they are given.
Stack launch(const c10::OperatorHandle& op, const Stack& arguments, Compute compute,
             Stack results = {});

// The kernel for an op that draws. None if the stand-in has no values for it.
std::optional<torch::CppFunction> random_kernel(const c10::OperatorHandle& op);

}  // namespace stand_in
