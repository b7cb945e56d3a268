#pragma once

#include "queue_pair.hpp"
#include "rdcp/net/link.hpp"

namespace rdcp::net::rdma {

// The queue pair is connected, and the peer has proved the lane key.
std::unique_ptr<SendLink> make_send_link(std::shared_ptr<QueuePair> queue_pair, LinkShape shape);
std::unique_ptr<ReceiveLink> make_receive_link(std::shared_ptr<QueuePair> queue_pair,
                                               LinkShape shape);

}  // namespace rdcp::net::rdma
