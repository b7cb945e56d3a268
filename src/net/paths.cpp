#include "rdcp/net/paths.hpp"

#include <algorithm>

namespace rdcp::net {
namespace {

using wire::Port;
using wire::Survey;
using wire::Transport;

// Attempts overlap, and each holds descriptors and a little locked memory.
constexpr std::size_t kMaxPaths = 4;

bool one_host(const Survey& a, const Survey& b) {
  return !a.network.empty() && a.network == b.network;
}

bool has_address(const Survey& survey, const std::string& address) {
  return std::any_of(survey.ports.begin(), survey.ports.end(),
                     [&](const Port& port) { return port.address == address; });
}

// For each of the listener's addresses, the connector's best port to reach it from.
std::vector<Path> pair_ports(Transport transport, const Survey& connector, const Survey& listener) {
  const auto better = [](const Path& a, const Path& b) {
    return std::pair(!a.gateway, a.megabits) > std::pair(!b.gateway, b.megabits);
  };
  const bool rdma = transport == Transport::rdma;
  std::vector<Path> paths;
  for (const Port& far : listener.ports) {
    const std::optional<Address> to = Address::parse(far.address);
    // An address that both hosts have, such as docker0's, leads nowhere.
    if (!to || (has_address(connector, far.address) && !one_host(connector, listener))) continue;
    std::optional<Path> best;
    for (const Port& near : connector.ports) {
      const std::optional<Address> from = Address::parse(near.address);
      if (!from || from->family() != to->family()) continue;
      const bool gateway = !from->shares_prefix(*to, std::max(near.prefix_bits, far.prefix_bits));
      const bool fabric =
          !near.rdma_device.empty() && !far.rdma_device.empty() && near.iwarp == far.iwarp;
      if (rdma ? !fabric : gateway) continue;
      const Path candidate{
          transport, *from,         *to,          *to,
          gateway,   near.rdma_mtu, far.rdma_mtu, std::min(near.megabits, far.megabits)};
      if (!best || better(candidate, *best)) best = candidate;
    }
    if (best) paths.push_back(*best);
  }
  std::stable_sort(paths.begin(), paths.end(), better);
  if (paths.size() > kMaxPaths) paths.resize(kMaxPaths);
  return paths;
}

std::vector<Path> tcp_paths(const Survey& connector, const Survey& listener,
                            const wire::Meeting& meeting) {
  const std::optional<Address> named = Address::parse(meeting.listener_address);
  const std::optional<Address> reached = Address::parse(listener.reached_at);
  const auto only = [](const Address& address) {
    return std::vector<Path>{{Transport::tcp, {}, address, address}};
  };
  if (named && named->is_loopback()) return only(*named);
  if (reached && reached->is_loopback()) return only(*reached);
  if (meeting.listener_address == "localhost" || one_host(connector, listener)) {
    return only(Address::parse("127.0.0.1").value());
  }

  std::vector<Path> paths = pair_ports(Transport::tcp, connector, listener);
  if (named || reached) {
    // An address that the user gave is right for the connector even behind NAT.
    const Path control{Transport::tcp, {}, reached ? *reached : *named, named ? *named : *reached};
    const bool listed = std::any_of(paths.begin(), paths.end(), [&](const Path& path) {
      return path.dial.text() == control.dial.text();
    });
    if (!listed) paths.push_back(control);
  }
  return paths;
}

}  // namespace

std::vector<Path> find_paths(Transport transport, const Survey& connector, const Survey& listener,
                             const wire::Meeting& meeting) {
  if (transport == Transport::tcp) return tcp_paths(connector, listener, meeting);
  if (connector.no_rdma || listener.no_rdma) return {};
  return pair_ports(Transport::rdma, connector, listener);
}

}  // namespace rdcp::net
