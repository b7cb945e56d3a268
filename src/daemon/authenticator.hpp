#pragma once

#include <list>

#include "rdcp/base/address.hpp"
#include "rdcp/launch/tls.hpp"
#include "rdcp/wire/channel.hpp"
#include "rdcp/wire/daemon.hpp"

namespace rdcp::daemon {

// A client that has proved a key, and said what it wants.
struct Client {
  std::unique_ptr<wire::StreamChannel> channel;
  int socket = -1;  // the channel owns it
  Address peer;
  std::string identity;
  wire::Open open;
};

// The listening sockets, and every connection that has no process. One costs a descriptor and a
// handshake's memory, for a limited time. When there are too many, strangers make way.
class Authenticator : Pinned {
 public:
  explicit Authenticator(launch::TlsStream::FindKey find_key);

  // With no addresses, every address's default port. Sockets that are still wanted stay open. If it
  // throws, nothing has changed.
  void listen_on(const std::vector<Address>& addresses);
  // Stops listening, and hangs up on all.
  void close();

  // `set` has just been waited on.
  std::vector<Client> advance(const PollSet& set);
  void watch(PollSet& set) const;
  // Sends a last message, and keeps the connection until the caller has read it.
  void dismiss(Client client, wire::Frame answer);

 private:
  struct ListeningSocket {
    Address address;  // as it was asked for, perhaps with port 0
    Fd socket;
  };

  struct PendingClient {
    Client client;  // with a channel once the handshake is done
    std::unique_ptr<launch::TlsStream> tls;
    Time deadline;
    bool dismissed = false;

    // 0 if it has been silent, and more the further it has come.
    int progress() const { return !tls ? 3 : !tls->identity().empty() ? 2 : tls->heard() ? 1 : 0; }
  };

  void accept(const ListeningSocket& listening);
  void make_room();
  // False once it has no more business here.
  bool advance_client(PendingClient& pending, std::vector<Client>& clients);
  void log_stranger(const Address& peer, const std::string& cause);

  launch::TlsStream::FindKey find_key_;
  std::size_t capacity_;
  std::vector<ListeningSocket> sockets_;
  Time accepting_paused_until_;
  std::list<PendingClient> pending_;  // the oldest first

  Time log_period_ends_;
  std::uint64_t strangers_in_period_ = 0;
};

}  // namespace rdcp::daemon
