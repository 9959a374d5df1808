// The devices' memory. As on a card, the host faults if it touches a device's address: the bytes
// lie at a fixed distance from there.

#include <sys/mman.h>

#include <map>
#include <mutex>

#include "device.h"

namespace stand_in {
namespace {

constexpr size_t BYTES_OF_A_DEVICE = size_t{16} << 30;
constexpr size_t ALL_BYTES = BYTES_OF_A_DEVICE * DEVICES;
constexpr size_t PAGE = 4096;

struct Memory {
  char* addresses = map(PROT_NONE);
  char* bytes = map(PROT_READ | PROT_WRITE);
  // How much of each device has been given out. No address is given twice.
  size_t used[DEVICES] = {};
  std::map<void*, size_t> sizes;
  std::mutex mutex;

  static char* map(int rights) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return static_cast<char*>(mmap(nullptr, ALL_BYTES, rights, flags, -1, 0));
  }
};

// It is never freed, since torch releases tensors as the process exits.
Memory& memory() {
  static Memory& only = *new Memory;
  return only;
}

}  // namespace

int device_of(const void* pointer) {
  const size_t offset =
      reinterpret_cast<size_t>(pointer) - reinterpret_cast<size_t>(memory().addresses);
  return offset < ALL_BYTES ? static_cast<int>(offset / BYTES_OF_A_DEVICE) : -1;
}

void* on_host(const void* pointer) {
  if (device_of(pointer) < 0) return const_cast<void*>(pointer);
  return memory().bytes + (static_cast<const char*>(pointer) - memory().addresses);
}

void* allocate(int device, size_t bytes) {
  std::lock_guard lock(memory().mutex);
  const size_t size = (bytes / PAGE + 1) * PAGE;
  size_t& used = memory().used[device];
  if (size > BYTES_OF_A_DEVICE - used) return nullptr;
  void* pointer = memory().addresses + device * BYTES_OF_A_DEVICE + used;
  used += size;
  memory().sizes[pointer] = size;
  return pointer;
}

void release(void* pointer) {
  std::lock_guard lock(memory().mutex);
  if (const auto found = memory().sizes.extract(pointer)) {
    madvise(on_host(pointer), found.mapped(), MADV_DONTNEED);
  }
}

}  // namespace stand_in
