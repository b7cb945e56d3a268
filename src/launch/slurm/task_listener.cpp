#include "task_listener.hpp"

#include "rdcp/net/socket.hpp"

namespace rdcp::launch {
namespace {

// Tries the ports from the top of the range down, as lanes may want the lower ones.
Fd listen_within(const char* everywhere, wire::PortRange ports) {
  const Address address = Address::parse(everywhere).value_or(Address());
  for (std::uint16_t port = ports.high;; --port) {
    try {
      return net::listening_socket(address.with_port(port));
    } catch (const Error& error) {
      if (error.number != EADDRINUSE || port == ports.low) throw;
    }
  }
}

}  // namespace

TaskListener::TaskListener(const std::vector<std::string>& nodes, wire::PortRange ports)
    : invitation_{own_.public_key()}, keyless_(nodes.begin(), nodes.end()) {
  const auto listen = [&](const char* everywhere) {
    const Fd& socket = listeners_.emplace_back(listen_within(everywhere, ports));
    return net::local_address(socket.get()).port();
  };
  invitation_.ipv4_port = listen("0.0.0.0");
  try {
    invitation_.ipv6_port = listen("::");
  } catch (const Error& error) {
    if (error.number != EAFNOSUPPORT) throw;
  }
}

void TaskListener::expect(const std::string& node, const std::string& public_key) {
  if (keyless_.erase(node) == 0) return;
  if (const std::optional<crypto::Key> key = key_of_task(node, own_, public_key)) {
    keys_[key_identity(*key)] = {node, *key};
  }
}

TaskListener::Calls TaskListener::take_calls() {
  constexpr std::size_t kSpareConnections = 64;
  const auto find_key = [this](const std::string& identity) {
    const auto found = keys_.find(identity);
    return found != keys_.end() ? &found->second.key : nullptr;
  };
  for (const Fd& listener : listeners_) {
    while (Fd socket = net::accept_socket(listener.get())) {
      if (handshakes_.size() >= keys_.size() + keyless_.size() + kSpareConnections)
        handshakes_.pop_front();
      handshakes_.push_back(std::make_unique<TlsStream>(std::move(socket), find_key));
    }
  }
  Calls calls;
  for (std::unique_ptr<TlsStream>& stream : handshakes_) {
    try {
      if (!stream->shake_hands()) continue;
      const std::string& node = keys_.at(stream->identity()).node;
      calls[node] = std::move(stream);
    } catch (const Error&) {
      stream.reset();
    }
  }
  handshakes_.remove(nullptr);
  return calls;
}

void TaskListener::watch(PollSet& set) const {
  for (const Fd& listener : listeners_) set.add(listener.get());
  for (const auto& stream : handshakes_) stream->watch_handshake(set);
}

}  // namespace rdcp::launch
