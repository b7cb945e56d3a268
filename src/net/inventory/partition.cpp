#include "rdcp/net/partition.hpp"

#include <fmt/format.h>

namespace rdcp::net {

std::string pkey_text(std::uint16_t pkey) { return fmt::format("{:#06x}", pkey); }

std::string how_to_join(std::uint16_t pkey) {
  return fmt::format(
      "add \"p{0:04x}={0:#06x}, ipoib : ALL=full ;\" to OpenSM's partitions.conf, with port GUIDs "
      "in place of ALL to admit fewer, and send OpenSM a SIGHUP",
      partition_of(pkey));
}

void check_partition(const std::optional<wire::PathRecord>& path, std::uint16_t pkey) {
  if (pkey == 0 || (path && partition_of(path->pkey) == partition_of(pkey))) return;
  const std::string found = path ? "partition " + pkey_text(path->pkey) : "no partition";
  throw Error(Status::network, "cannot connect")
      .because(fmt::format("its path lies in {}, and not in {}", found, pkey_text(pkey)))
      .hint("give the partition's IPoIB interfaces a subnet of their own");
}

}  // namespace rdcp::net
