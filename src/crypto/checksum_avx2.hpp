#pragma once

#include <cstddef>

namespace rdcp::crypto {

// Writes the 16 bytes of XXH3-128 to `tag`. It exists only on x86-64, and needs AVX2. A generic
// build of xxHash uses only SSE2, whose vectors are half as wide.
void checksum_by_avx2(const void* bytes, std::size_t size, void* tag);

}  // namespace rdcp::crypto
