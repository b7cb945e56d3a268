// This file must use no template or inline function that others share, as the linker could choose
// its AVX2 build for them all.
#ifdef __x86_64__
#include "checksum_avx2.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rdcp::crypto {

void checksum_by_avx2(const void* bytes, std::size_t size, void* tag) {
  XXH128_canonicalFromHash(static_cast<XXH128_canonical_t*>(tag), XXH3_128bits(bytes, size));
}

}  // namespace rdcp::crypto
#endif
