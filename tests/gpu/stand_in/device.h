// What the stand-in's runtime offers to its kernels. `docs/contributing/testing.md` says what the
// two are for.

#pragma once

#include <functional>

namespace stand_in {

constexpr int DEVICES = 2;

// The address at which the host can reach `pointer`. Any but a device's is its own.
void* on_host(const void* pointer);

// The device that `pointer` lies on, or -1.
int device_of(const void* pointer);

void* allocate(int device, size_t bytes);
void release(void* pointer);

// Whether this process was forked from one that had used CUDA, and so cannot.
bool is_bad_fork();

// The device that this thread has chosen.
int& current_device();

// Has each launch of the graph that is being captured run `step`.
void add_to_graph(std::function<void()> step);

// Has `action` run as that capture ends, before those that were given earlier.
void at_end_of_capture(std::function<void()> action);

}  // namespace stand_in
