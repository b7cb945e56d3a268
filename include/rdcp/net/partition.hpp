// InfiniBand's partitions. A P_Key's low 15 bits name one, and its top bit marks a full member.
#pragma once

#include <string>

#include "rdcp/wire/lanes.hpp"

namespace rdcp::net {

constexpr std::uint16_t kFullMember = 0x8000;

constexpr std::uint16_t partition_of(std::uint16_t pkey) { return pkey & 0x7fffU; }
constexpr bool is_full_member(std::uint16_t pkey) { return (pkey & kFullMember) != 0; }
// Two limited members of a partition cannot talk to each other.
constexpr bool can_talk(std::uint16_t a, std::uint16_t b) {
  return partition_of(a) == partition_of(b) && (is_full_member(a) || is_full_member(b));
}

std::string pkey_text(std::uint16_t pkey);
// Returns advice on making every port a full member, with the line for OpenSM.
std::string how_to_join(std::uint16_t pkey);
// Throws unless the path lies in that partition, or `pkey` is 0.
void check_partition(const std::optional<wire::PathRecord>& path, std::uint16_t pkey);

}  // namespace rdcp::net
