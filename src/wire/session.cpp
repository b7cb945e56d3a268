#include "rdcp/wire/session.hpp"

#include <fmt/core.h>

namespace rdcp::wire {

Hello own_hello() { return {RDCP_VERSION, kProtocolVersion, kProtocolVersion, {}}; }

void check_compatible(const Hello& peer) {
  if (peer.oldest_protocol <= kProtocolVersion && kProtocolVersion <= peer.newest_protocol) return;
  throw Error(Status::incompatible, "cannot work with rdcp " + peer.release)
      .because(fmt::format("it speaks protocols {} to {}, and rdcp {} speaks {}",
                           peer.oldest_protocol, peer.newest_protocol, RDCP_VERSION,
                           kProtocolVersion))
      .hint("upgrade the older of the two");
}

}  // namespace rdcp::wire
