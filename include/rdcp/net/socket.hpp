// TCP sockets, for lanes and for rdcpd's control channel. None of them blocks.
#pragma once

#include "rdcp/base/address.hpp"
#include "rdcp/base/fd.hpp"

namespace rdcp::net {

Fd listening_socket(const Address& address, std::optional<std::uint8_t> tos = {});
// Empty, with errno set, if nobody is waiting.
Fd accept_socket(int listening);
// It becomes writable once the attempt is over, for better or worse.
Fd connecting_socket(const Address& to, const std::optional<Address>& from = {},
                     std::optional<std::uint8_t> tos = {});

Address local_address(int socket);
// Empty if it is not connected.
std::optional<Address> peer_address(int socket);

}  // namespace rdcp::net
