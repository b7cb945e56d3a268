#pragma once

#include <list>

#include "rdcp/base/address.hpp"
#include "rdcp/launch/munge.hpp"
#include "rdcp/launch/tls.hpp"
#include "rdcp/wire/channel.hpp"
#include "rdcp/wire/daemon.hpp"
#include "settings/settings.hpp"

namespace rdcp::daemon {

// A client that has proved a key or a MUNGE credential, and said what it wants.
struct Client {
  std::unique_ptr<wire::StreamChannel> channel;
  int socket = -1;  // the channel owns it
  Address peer;
  std::string identity;      // of its key, if it has one
  std::optional<uid_t> uid;  // by its credential, if it has one
  wire::Open open;
};

// The listening sockets, and every connection that has no process. Each costs a descriptor and a
// handshake's memory, for a limited time. When there are too many, make_room() drops one.
class Authenticator : NonCopyable {
 public:
  // It reads the settings anew for each handshake.
  explicit Authenticator(const Settings& settings);

  // With no addresses, it listens on the default port of every address. Sockets that are still
  // wanted stay open. If it throws, nothing has changed.
  void listen_on(const std::vector<Address>& addresses);
  // Stops listening, and closes every pending connection.
  void close();

  // Call this after waiting on `set`. It returns the clients that have sent their request.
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
    std::optional<launch::Credential> credential;
    std::string munge_failure;

    // Returns 0 if silent, 1 once it has sent bytes, 2 if it named a known key, 3 after TLS.
    int progress() const { return !tls ? 3 : !tls->identity().empty() ? 2 : tls->heard() ? 1 : 0; }
  };

  void accept(const ListeningSocket& listening);
  const crypto::Key* find_key(PendingClient& pending, const std::string& identity);
  launch::Credential open_promptly(const std::string& text);
  void make_room();
  // Returns false once the connection has failed, ended or been moved to `clients`.
  bool advance_client(PendingClient& pending, std::vector<Client>& clients);
  void log_stranger(const Address& peer, const std::string& cause);

  const Settings& settings_;
  std::size_t capacity_;
  std::vector<ListeningSocket> sockets_;
  Time accepting_paused_until_;
  Time munge_paused_until_;
  std::list<PendingClient> pending_;  // the oldest first

  Time log_period_ends_;
  std::uint64_t strangers_in_period_ = 0;
};

}  // namespace rdcp::daemon
