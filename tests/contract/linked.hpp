// The two ends of one Link, in one thread.
#pragma once

#include "rdcp/net/connection.hpp"
#include "rdcp/net/tunnel.hpp"
#include "support/testing.hpp"

namespace rdcp::testing {

// "tcp", and "rdma" if RDCP_TEST_RDMA_ADDRESS gives this host's address on an RDMA port.
std::vector<std::string> dialled_transports();
std::unique_ptr<net::Listener> listen_on(const std::string& transport, const crypto::Key& secret);
std::unique_ptr<net::Connection> dial(const std::string& transport, std::uint16_t port,
                                      const crypto::Key& secret);

struct Connected {
  std::unique_ptr<net::Connection> near;
  std::unique_ptr<net::Connection> far;
};
// Advances everyone who knocks, until `near` and its other end have finished their handshake.
Connected shake_hands(net::Listener& listener, std::unique_ptr<net::Connection> near);

class Linked : NonCopyable {
  // Both control channels of a tunnel.
  struct Carrier {
    Carrier(Fd socket, bool sends) : channel(std::move(socket)), tunnel(channel, sends) {}
    wire::StreamChannel channel;
    net::Tunnel tunnel;
  };
  std::vector<std::unique_ptr<Carrier>> carriers_;

 public:
  Linked(const std::string& transport, net::LinkShape shape);

  // Moves what the control threads would.
  void pump();
  void watch(PollSet& set);

  std::unique_ptr<net::SendLink> sender;
  std::unique_ptr<net::ReceiveLink> receiver;
};

}  // namespace rdcp::testing
