#include "rdcp/net/paths.hpp"

#include <algorithm>
#include <set>

#include "rdcp/net/partition.hpp"

namespace rdcp::net {
namespace {

using wire::Port;
using wire::Survey;
using wire::Transport;

// TCP uses only one of the paths that it finds by itself.
constexpr std::size_t kFewTargets = 4;

bool one_host(const Ends& ends) {
  return !ends.connector.network.empty() && ends.connector.network == ends.listener.network;
}

bool holds(const Subnet& subnet, const std::string& text) {
  const std::optional<Address> address = Address::parse(text);
  return address && subnet.holds(*address);
}

bool has_any_of(const Survey& survey, const Subnet& subnet) {
  return std::ranges::any_of(survey.ports,
                             [&](const Port& port) { return holds(subnet, port.address); }) ||
         std::ranges::any_of(survey.all_addresses,
                             [&](const std::string& address) { return holds(subnet, address); });
}

// Keeps only the ports in `subnets`. If the host is on none of them, keeps all and returns false.
bool narrow(Survey& survey, const std::vector<Subnet>& subnets) {
  const auto is_here = [&](const Subnet& subnet) { return has_any_of(survey, subnet); };
  if (std::ranges::none_of(subnets, is_here)) return false;
  std::erase_if(survey.ports, [&](const Port& port) {
    return std::ranges::none_of(subnets,
                                [&](const Subnet& subnet) { return holds(subnet, port.address); });
  });
  return true;
}

bool better(const Path& a, const Path& b) {
  return std::pair(!a.gateway, a.megabits()) > std::pair(!b.gateway, b.megabits());
}

// Returns a path from each of the connector's ports that could reach `far`.
std::vector<Path> ways_to(Transport transport, const Ends& ends, const Port& far) {
  const std::optional<Address> to = Address::parse(far.address);
  std::vector<Path> ways;
  for (const Port& near : ends.connector.ports) {
    // An address that both hosts have, such as docker0's, leads nowhere.
    if (near.address == far.address && !one_host(ends)) return {};
    const std::optional<Address> from = Address::parse(near.address);
    if (!to || !from || from->family() != to->family()) continue;
    const bool gateway = !from->shares_prefix(*to, std::max(near.prefix_bits, far.prefix_bits));
    const bool fabric =
        !near.rdma_device.empty() && !far.rdma_device.empty() && near.iwarp == far.iwarp;
    if (transport == Transport::rdma ? !fabric : gateway && !ends.listener_chosen) continue;
    ways.push_back({transport, from, *to, *to, gateway, near, far, ends.listener_chosen});
  }
  return ways;
}

// Without this, the many addresses of one port could crowd another port out of the list.
void put_second_addresses_last(std::vector<Path>& paths) {
  std::set<std::pair<std::string, std::uint32_t>> seen;
  std::vector<Path> later;
  for (Path& path : std::exchange(paths, {})) {
    const bool first = seen.emplace(path.far.rdma_device, path.far.rdma_port).second;
    (first ? paths : later).push_back(std::move(path));
  }
  paths.insert(paths.end(), later.begin(), later.end());
}

// For each of the listener's addresses, the connector's best port to reach it from.
std::vector<Path> pair_ports(Transport transport, const Ends& ends, std::size_t most) {
  std::vector<Path> paths;
  for (const Port& far : ends.listener.ports) {
    const std::vector<Path> ways = ways_to(transport, ends, far);
    if (!ways.empty()) paths.push_back(*std::ranges::min_element(ways, better));
  }
  std::ranges::stable_sort(paths, better);
  if (transport == Transport::rdma) put_second_addresses_last(paths);
  if (paths.size() > most) paths.resize(most);
  return paths;
}

std::vector<Path> chosen_tcp_paths(const Ends& ends) {
  std::vector<Path> paths = pair_ports(Transport::tcp, ends, kMaxListeners);
  const std::optional<Address> reached = Address::parse(ends.listener.reached_at);
  for (const Address& address : ends.foreign) {
    const Address any = Address::parse(address.family() == AF_INET ? "0.0.0.0" : "::").value();
    const bool as_reached =
        reached && !reached->is_loopback() && reached->family() == address.family();
    const Address listen = address.is_loopback() ? address : as_reached ? *reached : any;
    paths.push_back(
        {.transport = Transport::tcp, .listen = listen, .dial = address, .chosen = true});
  }
  if (paths.size() > kMaxListeners) paths.resize(kMaxListeners);
  return paths;
}

std::vector<Path> found_tcp_paths(const Ends& ends, const wire::Rendezvous& rendezvous) {
  const std::optional<Address> named = Address::parse(rendezvous.listener_address);
  const std::optional<Address> reached = Address::parse(ends.listener.reached_at);
  const auto only = [](const Address& address) {
    return std::vector<Path>{{Transport::tcp, {}, address, address}};
  };
  if (named && named->is_loopback()) return only(*named);
  if (reached && reached->is_loopback()) return only(*reached);
  if (rendezvous.listener_address == "localhost" || one_host(ends)) {
    return only(Address::parse("127.0.0.1").value());
  }

  std::vector<Path> paths = pair_ports(Transport::tcp, ends, kFewTargets);
  if (named || reached) {
    // An address that the user gave is right for the connector even behind NAT.
    const Path control{Transport::tcp, {}, reached ? *reached : *named, named ? *named : *reached};
    const bool listed = std::ranges::any_of(
        paths, [&](const Path& path) { return path.dial.text() == control.dial.text(); });
    if (!listed) paths.push_back(control);
  }
  return paths;
}

// The kernel's routes choose TCP's source, unless the user has.
std::optional<Path> tcp_rail(const Ends& ends, Path target) {
  if (!ends.connector_chosen) target.from.reset();
  if (!ends.connector_chosen || target.from) return target;
  for (const Port& near : ends.connector.ports) {
    target.from = Address::parse(near.address);
    if (target.from && target.from->family() == target.dial.family()) return target;
  }
  return std::nullopt;
}

// A RoCE port's P_Key is 0 here, so this also keeps RoCE from being paired with InfiniBand.
bool in_one_partition(const Path& way) {
  return (way.near.pkey == 0 && way.far.pkey == 0) || can_talk(way.near.pkey, way.far.pkey);
}

}  // namespace

Ends::Ends(Survey connecting, Survey listening, const std::vector<std::string>& addresses)
    : connector(std::move(connecting)), listener(std::move(listening)) {
  std::vector<Subnet> subnets;
  for (const std::string& text : addresses) {
    const Subnet& subnet = subnets.emplace_back(Subnet::parse(text).value());
    if (has_any_of(connector, subnet) || has_any_of(listener, subnet)) continue;
    subnet.is_one_address() ? foreign.push_back(subnet.base) : unmatched.push_back(text);
  }
  if (subnets.empty()) return;
  connector_chosen = narrow(connector, subnets);
  listener_chosen = narrow(listener, subnets);
  if (!listener_chosen && (!connector_chosen || !foreign.empty())) {
    listener.ports.clear();
    listener_chosen = true;
  }
}

std::vector<Path> find_paths(Transport transport, const Ends& ends,
                             const wire::Rendezvous& rendezvous) {
  if (transport == Transport::tcp) {
    return ends.listener_chosen ? chosen_tcp_paths(ends) : found_tcp_paths(ends, rendezvous);
  }
  if (ends.connector.no_rdma || ends.listener.no_rdma) return {};
  return pair_ports(Transport::rdma, ends, kMaxListeners);
}

std::vector<Path> find_rails(Transport transport, const Ends& ends,
                             const std::vector<Path>& listeners) {
  std::vector<Path> rails;
  for (std::size_t index = 0; index < listeners.size(); ++index) {
    if (listeners[index].transport != transport) continue;
    const std::size_t before = rails.size();
    if (transport == Transport::rdma) {
      const std::vector<Path> ways = ways_to(transport, ends, listeners[index].far);
      std::copy_if(ways.begin(), ways.end(), std::back_inserter(rails), in_one_partition);
    } else if (const std::optional<Path> rail = tcp_rail(ends, listeners[index])) {
      rails.push_back(*rail);
    }
    for (Path& rail : std::span(rails).subspan(before)) rail.listener = index;
  }
  if (transport == Transport::rdma) std::ranges::stable_sort(rails, better);
  return rails;
}

}  // namespace rdcp::net
