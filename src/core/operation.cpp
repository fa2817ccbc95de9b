// Operation's checks of arguments, and its allocation of results and scratch.
#include "core/operation.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

namespace plait::detail {
namespace {

// Returns the machine's physical memory, which bounds an allocation. A system that overcommits
// would grant more, and kill the process once the pages are used.
double host_memory_bytes() {
  static const double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return bytes;
}

// Asks for transparent huge pages. Faulting in fresh 4 kB pages costs more than the sort or search
// that fills them.
void ask_for_huge_pages([[maybe_unused]] const Block& block) {
#ifdef MADV_HUGEPAGE
  constexpr size_t huge_page = size_t{2} << 20;
  void* first = block.data;
  size_t bytes = block.bytes;
  if (std::align(huge_page, huge_page, first, bytes) != nullptr) {
    madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

void Operation::expect_on_device(const char* argument, const View& view) const {
  if (view.device() != device()) {
    fail(argument, " must be on the same device as the rest of the call, ", device(), ", got ",
         view.device());
  }
}

void Operation::expect_on_device_or_host(const char* argument, const View& view) const {
  if (view.device().is_cuda()) expect_on_device(argument, view);
}

void Operation::expect_index_type(const char* argument, DType dtype) const {
  if (!is_index(dtype)) fail<TypeError>(argument, " must be int32 or int64, got ", dtype);
}

void Operation::expect_rank(const char* argument, const View& view, int rank,
                            const char* form) const {
  if (view.rank() != rank) fail(argument, " must have shape ", form, ", got ", view.shape());
}

void Operation::read(void* to, const void* from, size_t bytes) const {
  if (device().is_cuda()) {
    cuda::download(name_, stream(), to, from, bytes);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

Array Operation::allocate(DType dtype, const Dims& shape, bool scratch) const {
  double bytes = size_of(dtype);  // exact wherever it is below the limit
  for (const int64_t extent : shape) {
    if (extent < 0) fail("extents must not be negative, got ", shape);
    bytes *= static_cast<double>(extent);
  }
  try {
    if (bytes > (device().is_cuda() ? 0x1p50 : host_memory_bytes())) throw std::bad_alloc();
    const Request request{device(), stream(), dtype, shape, static_cast<size_t>(bytes), scratch};
    const Block block = context_.allocator().allocate(request);
    if (!device().is_cuda()) ask_for_huge_pages(block);
    return {context_.allocator(), request, block};
  } catch (const std::bad_alloc&) {
    if (scratch) {
      fail<MemoryError>(Bytes{bytes}, " of scratch does not fit in the memory of ", device());
    }
    fail<MemoryError>("the result, ", dtype, ' ', shape, ", needs ", Bytes{bytes},
                      " and does not fit in the memory of ", device());
  }
}

}  // namespace plait::detail
