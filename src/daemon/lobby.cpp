#include "lobby.hpp"

#include <algorithm>
#include <map>

#include "log.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/net/endpoint.hpp"
#include "rdcp/net/socket.hpp"

namespace rdcp::daemon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostVisitors = 512;
constexpr Duration kStay = 20s;
// Few, so that a flood cannot push a client out before its first bytes have been looked at.
constexpr int kAcceptsPerTurn = 8;
// Strangers must not be able to fill the log.
constexpr std::uint64_t kStrangersLoggedPerPeriod = 20;
constexpr Duration kLogPeriod = 10s;

}  // namespace

Lobby::Lobby(launch::TlsStream::FindKey find_key)
    : find_key_(std::move(find_key)),
      capacity_(std::clamp<std::size_t>(unused_descriptors() / 2, 1, kMostVisitors)) {}

void Lobby::listen_on(const std::vector<Address>& addresses) {
  const std::vector<Address> everywhere{
      Address::parse("0.0.0.0").value().with_port(wire::kDaemonPort),
      Address::parse("::").value().with_port(wire::kDaemonPort)};
  const std::vector<Address>& wanted = addresses.empty() ? everywhere : addresses;
  std::vector<Door> opened;
  for (const Address& address : wanted) {
    const auto is_this = [&](const Door& door) { return door.address == address; };
    if (std::any_of(doors_.begin(), doors_.end(), is_this)) continue;
    try {
      opened.push_back({address, net::listening_socket(address)});
    } catch (Error& error) {
      if (addresses.empty() && error.number == EAFNOSUPPORT) continue;  // a kernel without IPv6
      error.operation = "cannot listen on " + net::endpoint_of(address).text();
      if (error.number == EADDRINUSE) {
        error.remedy = doors_.empty() ? "is another rdcpd running? --listen names another port"
                                      : "a change to or from every address needs a restart";
      }
      throw;
    }
  }
  std::erase_if(doors_, [&](const Door& door) {
    return std::count(wanted.begin(), wanted.end(), door.address) == 0;
  });
  for (Door& door : opened) {
    const Address bound = net::local_address(door.socket.get());
    LogLine("listening").add("address", net::endpoint_of(bound).text()).write();
    doors_.push_back(std::move(door));
  }
}

void Lobby::close() {
  doors_.clear();
  visitors_.clear();
}

std::vector<Caller> Lobby::advance(const PollSet& set) {
  const Time now = Clock::now();
  std::vector<Caller> callers;
  visitors_.remove_if([&](Visitor& visitor) {
    const bool heard = visitor.standing() > 0;
    if (set.was_ready(visitor.caller.socket) && !attend(visitor, callers)) return true;
    if (now < visitor.deadline) return false;
    if (heard && !visitor.dismissed) log_stranger(visitor.caller.peer, "it fell silent");
    return true;
  });
  for (const Door& door : doors_) {
    if (set.was_ready(door.socket.get())) accept(door);
  }
  if (now >= log_period_ends_ && strangers_in_period_ > 0) {
    const std::uint64_t count = std::exchange(strangers_in_period_, 0);
    if (count > kStrangersLoggedPerPeriod) {
      LogLine("unlogged").add("refusals", count - kStrangersLoggedPerPeriod).write();
    }
  }
  return callers;
}

void Lobby::watch(PollSet& set) const {
  const Time now = Clock::now();
  if (now < doors_rest_until_) {
    set.wake_within(doors_rest_until_ - now);
  } else {
    for (const Door& door : doors_) set.add(door.socket.get());
  }
  if (strangers_in_period_ > 0) set.wake_within(log_period_ends_ - now);
  for (const Visitor& visitor : visitors_) {
    visitor.tls ? visitor.tls->watch_handshake(set) : visitor.caller.channel->watch(set);
    set.wake_within(visitor.deadline - now);
  }
}

// To close at once, with the client's Hello unread, would reset the connection.
void Lobby::dismiss(Caller caller, wire::Frame answer) {
  caller.channel->send(std::move(answer));
  make_room();
  visitors_.push_back({std::move(caller), nullptr, Clock::now() + kStay, true});
}

void Lobby::accept(const Door& door) {
  for (int accepted = 0; accepted < kAcceptsPerTurn; ++accepted) {
    Fd socket = net::accept_socket(door.socket.get());
    if (!socket) {
      // Short of descriptors or memory, the door would stay readable and the loop would spin.
      if (errno != EAGAIN && errno != ECONNABORTED) doors_rest_until_ = Clock::now() + 100ms;
      return;
    }
    const std::optional<Address> peer = net::peer_address(socket.get());
    if (!peer) continue;
    make_room();
    Visitor visitor{{.socket = socket.get(), .peer = *peer}, nullptr, Clock::now() + kStay};
    visitor.tls = std::make_unique<launch::TlsStream>(std::move(socket), find_key_);
    visitors_.push_back(std::move(visitor));
  }
}

// The one to go is from the address with the most visitors, and of those has come least far. So a
// flood from elsewhere never displaces a client, however slow.
void Lobby::make_room() {
  if (visitors_.size() < capacity_) return;
  std::map<std::string, int> crowds;
  std::vector<const int*> crowd_of;
  for (const Visitor& visitor : visitors_) {
    crowd_of.push_back(&++crowds[visitor.caller.peer.text()]);
  }
  auto weakest = visitors_.begin();
  std::pair<int, int> lowest{0, 0};
  auto crowd = crowd_of.begin();
  for (auto visitor = visitors_.begin(); visitor != visitors_.end(); ++visitor, ++crowd) {
    // To send a byte costs a stranger nothing, so only a known key counts for more than youth.
    const std::pair rank{-**crowd, std::max(visitor->standing(), 1)};
    if (rank < lowest) std::tie(lowest, weakest) = std::pair(rank, visitor);
  }
  visitors_.erase(weakest);
}

bool Lobby::attend(Visitor& visitor, std::vector<Caller>& callers) {
  Caller& caller = visitor.caller;
  try {
    if (visitor.tls) {
      if (!visitor.tls->shake_hands()) return true;
      caller.identity = visitor.tls->identity();
      caller.channel = std::make_unique<wire::StreamChannel>(std::move(visitor.tls));
    }
    caller.channel->flush();
    const std::optional<wire::Frame> frame = caller.channel->receive();
    if (!frame || visitor.dismissed) return !caller.channel->ended();
    caller.open = wire::decode<wire::Open>(*frame);
    callers.push_back(std::move(caller));
  } catch (const Error& error) {
    // One that connects and hangs up is only checking that the port is open.
    if (visitor.standing() > 0 && !visitor.dismissed) log_stranger(caller.peer, error.cause);
  }
  return false;
}

void Lobby::log_stranger(const Address& peer, const std::string& cause) {
  if (strangers_in_period_++ == 0) log_period_ends_ = Clock::now() + kLogPeriod;
  if (strangers_in_period_ > kStrangersLoggedPerPeriod) return;
  LogLine("refused").add("peer", net::endpoint_of(peer).text()).add("error", cause).write();
}

}  // namespace rdcp::daemon
