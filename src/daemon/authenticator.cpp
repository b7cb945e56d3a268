#include "authenticator.hpp"

#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include "log.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/base/values.hpp"
#include "rdcp/net/endpoint.hpp"
#include "rdcp/net/socket.hpp"

namespace rdcp::daemon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostPendingClients = 512;
constexpr Duration kPendingTimeout = 20s;
// This is small, so that a flood cannot push a client out before its first bytes are read.
constexpr int kAcceptsPerTurn = 8;
// Strangers, who have proved no key, must not be able to fill the log.
constexpr std::uint64_t kStrangersLoggedPerPeriod = 20;
constexpr Duration kLogPeriod = 10s;

}  // namespace

Authenticator::Authenticator(const Settings& settings)
    : settings_(settings),
      capacity_(std::clamp<std::size_t>(unused_descriptors() / 2, 1, kMostPendingClients)) {}

void Authenticator::listen_on(const std::vector<Address>& addresses) {
  const std::vector<Address> everywhere{
      Address::parse("0.0.0.0").value().with_port(wire::kDaemonPort),
      Address::parse("::").value().with_port(wire::kDaemonPort)};
  const std::vector<Address>& wanted = addresses.empty() ? everywhere : addresses;
  std::vector<ListeningSocket> opened;
  for (const Address& address : wanted) {
    const auto is_this = [&](const ListeningSocket& listening) {
      return listening.address == address;
    };
    if (std::ranges::any_of(sockets_, is_this)) continue;
    try {
      opened.push_back({address, net::listening_socket(address)});
    } catch (Error& error) {
      if (addresses.empty() && error.number == EAFNOSUPPORT) continue;  // a kernel without IPv6
      error.operation = "cannot listen on " + net::endpoint_of(address).text();
      if (error.number == EADDRINUSE) {
        error.remedy = sockets_.empty() ? "is another rdcpd running? --listen names another port"
                                        : "a change to or from every address needs a restart";
      }
      throw;
    }
  }
  std::erase_if(sockets_, [&](const ListeningSocket& listening) {
    return std::ranges::count(wanted, listening.address) == 0;
  });
  for (ListeningSocket& listening : opened) {
    const Address bound = net::local_address(listening.socket.get());
    LogLine("listening").add("address", net::endpoint_of(bound).text()).write();
    sockets_.push_back(std::move(listening));
  }
}

void Authenticator::close() {
  sockets_.clear();
  pending_.clear();
}

std::vector<Client> Authenticator::advance(const PollSet& set) {
  const Time now = Clock::now();
  std::vector<Client> clients;
  pending_.remove_if([&](PendingClient& pending) {
    const bool heard = pending.progress() > 0;
    if (set.was_ready(pending.client.socket) && !advance_client(pending, clients)) return true;
    if (now < pending.deadline) return false;
    if (heard && !pending.dismissed) log_stranger(pending.client.peer, "it fell silent");
    return true;
  });
  for (const ListeningSocket& listening : sockets_) {
    if (set.was_ready(listening.socket.get())) accept(listening);
  }
  if (now >= log_period_ends_ && strangers_in_period_ > 0) {
    const std::uint64_t count = std::exchange(strangers_in_period_, 0);
    if (count > kStrangersLoggedPerPeriod) {
      LogLine("unlogged").add("refusals", count - kStrangersLoggedPerPeriod).write();
    }
  }
  return clients;
}

void Authenticator::watch(PollSet& set) const {
  const Time now = Clock::now();
  if (now < accepting_paused_until_) {
    set.wake_within(accepting_paused_until_ - now);
  } else {
    for (const ListeningSocket& listening : sockets_) set.add(listening.socket.get());
  }
  if (strangers_in_period_ > 0) set.wake_within(log_period_ends_ - now);
  for (const PendingClient& pending : pending_) {
    pending.tls ? pending.tls->watch_handshake(set) : pending.client.channel->watch(set);
    set.wake_within(pending.deadline - now);
  }
}

// To close at once, with the client's Hello unread, would reset the connection.
void Authenticator::dismiss(Client client, wire::Frame answer) {
  client.channel->send(std::move(answer));
  make_room();
  pending_.push_back({std::move(client), nullptr, Clock::now() + kPendingTimeout, true});
}

void Authenticator::accept(const ListeningSocket& listening) {
  for (int accepted = 0; accepted < kAcceptsPerTurn; ++accepted) {
    Fd socket = net::accept_socket(listening.socket.get());
    if (!socket) {
      // Short of descriptors or memory, the socket would stay readable and the loop would spin.
      if (errno != EAGAIN && errno != ECONNABORTED) accepting_paused_until_ = Clock::now() + 100ms;
      return;
    }
    const std::optional<Address> peer = net::peer_address(socket.get());
    if (!peer) continue;
    make_room();
    PendingClient& pending = pending_.emplace_back(PendingClient{
        {.socket = socket.get(), .peer = *peer}, nullptr, Clock::now() + kPendingTimeout});
    pending.tls = std::make_unique<launch::TlsStream>(
        std::move(socket), std::bind_front(&Authenticator::find_key, this, std::ref(pending)));
  }
}

// If munged is stuck or gone, libmunge waits for up to ten
// seconds, which must not hold up the other clients. So a thread makes the call, and can be left
// behind.
launch::Credential Authenticator::open_promptly(const std::string& text) {
  if (Clock::now() < munge_paused_until_) throw bad_value("munged has just failed to answer");
  std::packaged_task<launch::Credential()> open([text, socket = settings_.site.munge_socket] {
    return launch::open_credential(text, socket);
  });
  std::future<launch::Credential> opened = open.get_future();
  std::thread thread;
  try {
    thread = std::thread(std::move(open));
  } catch (const std::system_error& error) {
    throw bad_value("").because(error.code().value());
  }
  if (opened.wait_for(1s) == std::future_status::ready) {
    thread.join();
    return opened.get();
  }
  thread.detach();
  munge_paused_until_ = Clock::now() + 15s;
  throw bad_value("munged does not answer");
}

// A connection gets one credential opened. TLS may ask for its key twice, and munged would take the
// second time for a replay.
const crypto::Key* Authenticator::find_key(PendingClient& pending, const std::string& identity) {
  if (!launch::is_credential(identity)) {
    const Key* key = settings_.find_key(identity);
    return key != nullptr ? &key->secret : nullptr;
  }
  if (!pending.credential && pending.munge_failure.empty()) {
    try {
      if (!settings_.serves_users) throw bad_value("no export has read_users or write_users");
      pending.credential = open_promptly(identity);
    } catch (const Error& error) {
      pending.munge_failure = "its MUNGE credential is refused: " + error.cause;
    }
  }
  return pending.credential && pending.credential->text == identity ? &pending.credential->key
                                                                    : nullptr;
}

// Drops the least advanced connection of the address that has the most connections. So a flood from
// elsewhere never displaces a client, however slow that is.
void Authenticator::make_room() {
  if (pending_.empty() || pending_.size() < capacity_) return;
  std::map<std::string, int> per_address;
  std::vector<const int*> counts;
  for (const PendingClient& pending : pending_) {
    counts.push_back(&++per_address[pending.client.peer.text()]);
  }
  auto victim = pending_.begin();
  std::pair<int, int> lowest{0, 0};
  auto count = counts.begin();
  for (auto pending = pending_.begin(); pending != pending_.end(); ++pending, ++count) {
    // Anyone can send a byte, so only a known key raises the rank. In a tie the oldest is dropped.
    const std::pair rank{-**count, std::max(pending->progress(), 1)};
    if (rank < lowest) std::tie(lowest, victim) = std::pair(rank, pending);
  }
  pending_.erase(victim);
}

bool Authenticator::advance_client(PendingClient& pending, std::vector<Client>& clients) {
  Client& client = pending.client;
  try {
    if (pending.tls) {
      if (!pending.tls->shake_hands()) return true;
      if (pending.credential && pending.credential->text == pending.tls->identity()) {
        client.uid = pending.credential->uid;
      } else {
        client.identity = pending.tls->identity();
      }
      client.channel = std::make_unique<wire::StreamChannel>(std::move(pending.tls));
    }
    client.channel->flush();
    const std::optional<wire::Frame> frame = client.channel->receive();
    if (!frame || pending.dismissed) return !client.channel->ended();
    client.open = wire::decode<wire::Open>(*frame);
    clients.push_back(std::move(client));
  } catch (const Error& error) {
    // A peer that connects and hangs up is only checking that the port is open.
    if (pending.progress() == 0 || pending.dismissed) return false;
    log_stranger(client.peer, pending.munge_failure.empty() ? error.cause : pending.munge_failure);
  }
  return false;
}

void Authenticator::log_stranger(const Address& peer, const std::string& cause) {
  if (strangers_in_period_++ == 0) log_period_ends_ = Clock::now() + kLogPeriod;
  if (strangers_in_period_ > kStrangersLoggedPerPeriod) return;
  LogLine("refused").add("peer", net::endpoint_of(peer).text()).add("error", cause).write();
}

}  // namespace rdcp::daemon
