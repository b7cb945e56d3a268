#pragma once

#include <array>
#include <string_view>

#include "rdcp/base/basics.hpp"

namespace rdcp::crypto {

using Key = std::array<std::uint8_t, 32>;
using Tag = std::array<std::uint8_t, 16>;

void fill_random(ByteSpan out);

// HKDF with SHA-256. Each purpose gives an independent key.
Key derive(const Key& secret, ByteView salt, std::string_view purpose);

// Makes a tag that proves knowledge of the secret, and reveals nothing about it.
Tag prove(const Key& secret, ByteView salt, std::string_view purpose);

// Compares in constant time.
bool equal(const Tag& a, const Tag& b);

// XXH3-128: fast, and no defence against forgery.
Tag checksum(ByteView bytes);

}  // namespace rdcp::crypto
