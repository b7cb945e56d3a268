#include <endian.h>

#include <array>
#include <cstring>

#include "rdcp/base/error.hpp"
#include "rdcp/net/link.hpp"

namespace rdcp::net {

static_assert(SlotPool::kPrefixBytes + kMaxHeaderBytes <= kBlockBytes);

Error corrupted_chunk(std::string cause) {
  return Error(Status::protocol, "a chunk arrived corrupted")
      .because(EBADMSG)
      .because(std::move(cause))
      .hint("if this recurs, check the network; " + std::string(kRunAgain));
}

ByteView SlotPool::write_prefix(std::uint32_t slot, Prefix prefix) const {
  const std::array<std::uint32_t, 3> words{htole32(prefix.slot), htole32(prefix.header_bytes),
                                           htole32(prefix.payload_bytes)};
  std::memcpy(frame(slot).data(), words.data(), kPrefixBytes);
  return frame(slot).first(kPrefixBytes + prefix.header_bytes);
}

SlotPool::Prefix SlotPool::read_prefix(ByteView frame) const {
  std::array<std::uint32_t, 3> words{};
  if (frame.size() >= kPrefixBytes) std::memcpy(words.data(), frame.data(), kPrefixBytes);
  const Prefix prefix{le32toh(words[0]), le32toh(words[1]), le32toh(words[2])};
  if (prefix.slot >= shape_.slots || prefix.header_bytes == 0 ||
      prefix.header_bytes > kMaxHeaderBytes || prefix.payload_bytes > shape_.chunk_bytes ||
      kPrefixBytes + prefix.header_bytes > frame.size()) {
    throw corrupted_chunk("its framing is out of range");
  }
  return prefix;
}

}  // namespace rdcp::net
