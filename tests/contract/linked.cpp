#include "linked.hpp"

#include <iostream>

namespace rdcp::testing {
namespace {

const char* rdma_address() { return std::getenv("RDCP_TEST_RDMA_ADDRESS"); }

Address address_for(const std::string& transport) {
  return Address::parse(transport == "rdma" ? rdma_address() : "127.0.0.1").value();
}

}  // namespace

std::vector<std::string> dialled_transports() {
  if (rdma_address() == nullptr) return {"tcp"};
  return {"tcp", "rdma"};
}

std::unique_ptr<net::Listener> listen_on(const std::string& transport, const crypto::Key& secret) {
  return (transport == "rdma" ? net::listen_rdma : net::listen_tcp)(address_for(transport), secret,
                                                                    {});
}

std::unique_ptr<net::Connection> dial(const std::string& transport, std::uint16_t port,
                                      const crypto::Key& secret) {
  const Address here = address_for(transport);
  const auto handshake = net::Handshake::connector(secret, 1);
  return transport == "rdma" ? net::connect_rdma(here, here.with_port(port), handshake, {})
                             : net::connect_tcp({}, here.with_port(port), handshake, {});
}

Connected shake_hands(net::Listener& listener, std::unique_ptr<net::Connection> near) {
  std::vector<std::unique_ptr<net::Connection>> guests;
  const auto proven = [&] {
    return std::find_if(guests.begin(), guests.end(),
                        [](const auto& guest) { return guest->handshake().done(); });
  };
  run_until(
      [&] {
        if (auto guest = listener.accept()) guests.push_back(std::move(guest));
        std::erase_if(guests, [](const auto& guest) {
          const Error error = error_of([&] { guest->advance(); });
          if (error.status != Status::ok)
            std::cerr << "A guest failed: " << error.message() << '\n';
          return error.status != Status::ok;
        });
        try {
          near->advance();
        } catch (const Error& error) {
          std::cerr << "Dialling failed: " << error.message()
                    << '\n';  // GoogleTest omits the cause
          throw;
        }
        return near->handshake().done() && proven() != guests.end();
      },
      [&](PollSet& set) {
        listener.watch(set);
        near->watch(set);
        for (const auto& guest : guests) guest->watch(set);
      });
  return {std::move(near), std::move(*proven())};
}

Linked::Linked(const std::string& transport, net::LinkShape shape) {
  if (transport == "tunnel") {
    std::pair<Fd, Fd> sockets = socket_pair();
    carriers_.push_back(std::make_unique<Carrier>(std::move(sockets.first), true));
    carriers_.push_back(std::make_unique<Carrier>(std::move(sockets.second), false));
    sender = net::make_stream_send_link(carriers_[0]->tunnel.take_lane_socket(), shape);
    receiver = net::make_stream_receive_link(carriers_[1]->tunnel.take_lane_socket(), shape);
    return;
  }
  const crypto::Key secret{7};
  const auto listener = listen_on(transport, secret);
  const Connected ends = shake_hands(*listener, dial(transport, listener->port(), secret));
  sender = ends.near->into_send_link(shape);
  receiver = ends.far->into_receive_link(shape);
}

void Linked::pump() {
  for (const auto& carrier : carriers_) {
    while (auto frame = carrier->channel.receive()) carrier->tunnel.receive(std::move(*frame));
    carrier->tunnel.pump();
    carrier->channel.flush();
  }
}

void Linked::watch(PollSet& set) {
  for (const auto& carrier : carriers_) {
    carrier->channel.watch(set);
    carrier->tunnel.watch(set);
  }
  if (sender) sender->watch(set);
  if (receiver) receiver->watch(set);
}

}  // namespace rdcp::testing
