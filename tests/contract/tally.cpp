#include "tally.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstdlib>
#include <new>

namespace rdcp::testing {

Tally& tally() {
  static thread_local Tally counts;
  return counts;
}

namespace {

int (*real_post_send)(ibv_qp*, ibv_send_wr*, ibv_send_wr**) = nullptr;

int counting_post_send(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
  for (const ibv_send_wr* each = first; each != nullptr; each = each->next) ++tally().work_requests;
  return real_post_send(pair, first, refused);
}

}  // namespace
}  // namespace rdcp::testing

// ibv_post_send() is inline, and calls through the device's table, which is first seen here.
extern "C" ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                    unsigned int access) {
  using namespace rdcp::testing;
  auto& post_send = pd->context->ops.post_send;
  if (post_send != counting_post_send) real_post_send = post_send;
  post_send = counting_post_send;
  ++tally().registrations;
  const auto real = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(::dlsym(RTLD_NEXT, __func__));
  return real(pd, addr, length, iova, access);
}

// A sanitizer has an allocator of its own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(std::size_t bytes) {
  ++rdcp::testing::tally().allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif
