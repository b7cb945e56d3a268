// Each cause here is printed after its host's name, and so starts with a verb.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "rdcp/base/address.hpp"
#include "rdcp/base/text.hpp"
#include "rdcp/net/inventory.hpp"
#include "rdcp/net/partition.hpp"

namespace rdcp::net {
namespace {

using wire::Device;
using wire::DevicePort;
using wire::Interface;
using wire::Obstacle;

// This is enough for one rail: four lanes with their windows onto files.
constexpr std::uint64_t kAmpleLockableBytes = 256 * kMiB;
constexpr const char* kRaiseMemlock =
    "raise memlock in /etc/security/limits.conf, or LimitMEMLOCK for the service that starts rdcp";

Obstacle finding(const char* code, std::string cause, std::string remedy) {
  return {wire::Transport::rdma, {}, std::move(cause), std::move(remedy), code};
}

// `fault` continues the sentence, as in "but its port is down".
Obstacle device_finding(const char* code, const std::string& name, const std::string& fault,
                        std::string remedy) {
  return finding(code, fmt::format("has the RDMA device {}, {}", name, fault), std::move(remedy));
}

// Ranks a problem. The less there is to mend, the lower the rank.
std::size_t distance_from_working(const Obstacle& problem) {
  constexpr std::array<std::string_view, 12> kOrder{
      "locked_memory",  "no_libraries", "no_rdma_cm",   "no_address",
      "interface_down", "no_ipoib",     "no_partition", "no_subnet_manager",
      "port_down",      "no_access",    "no_provider",  "no_such_device"};
  return static_cast<std::size_t>(std::ranges::find(kOrder, problem.code) - kOrder.begin());
}

bool names(const wire::DeviceName& name, const Device& device, const DevicePort& port) {
  return name.device == device.name && (name.port == 0 || name.port == port.number);
}

std::string name_of(const Device& device, const DevicePort& port) {
  return device.ports.size() == 1 ? device.name : fmt::format("{}:{}", device.name, port.number);
}

// The entry of the port's table for that partition, or 0. Full membership outranks limited.
std::uint16_t membership(const DevicePort& port, std::uint16_t pkey) {
  if (port.pkeys.empty()) return pkey;  // it was not read
  std::uint16_t found = 0;
  for (const std::uint16_t entry : port.pkeys) {
    if (partition_of(entry) == partition_of(pkey)) found = std::max(found, entry);
  }
  return found;
}

Obstacle why_down(const std::string& name, const DevicePort& port) {
  if (port.infiniband() && port.physical_state == "LinkUp") {
    return device_finding(
        "no_subnet_manager", name,
        "but no subnet manager has brought its port up; its state is " + port.state,
        "start opensm on one host of the fabric, or the manager in a switch");
  }
  return device_finding("port_down", name, "but its port is down",
                        port.infiniband() || port.interfaces.empty()
                            ? "check the cable, and the switch's port"
                            : fmt::format("check the cable, and run \"ip link set {} up\"",
                                          port.interfaces.front().name));
}

class Diagnoser {
 public:
  Diagnoser(const wire::Inventory& inventory, const wire::LaneOptions& options)
      : inventory_(inventory), selection_(options.fabric), ip_version_(options.ip_version) {}

  Diagnosis run() {
    check_selection();
    for (const Device& device : inventory_.devices) {
      for (const DevicePort& port : device.ports) examine(device, port);
    }
    check_arp();
    check_host();
    auto& unset = result_.usable.empty() ? result_.problems : result_.notes;
    unset.insert(unset.end(), unconfigured_.begin(), unconfigured_.end());
    if (!inventory_.library_failure.empty()) {
      fail_all(
          finding("no_libraries",
                  fmt::format("cannot load the RDMA libraries ({})", inventory_.library_failure),
                  "install rdma-core 28 or later: libibverbs and librdmacm on EL, librdmacm1 "
                  "and ibverbs-providers on Debian, librdmacm1 and libibverbs on SLES"));
    }
    if (!inventory_.cm_failure.empty() && !result_.usable.empty()) {
      fail_all(finding("no_rdma_cm", inventory_.cm_failure,
                       "load the rdma_ucm module, and check the permissions in /dev/infiniband; "
                       "in a container, use the host's network"));
    }
    check_locked_memory();
    std::ranges::stable_sort(result_.problems, {}, distance_from_working);
    return result_;
  }

 private:
  void fail_all(Obstacle problem) {
    result_.usable.clear();
    result_.problems.push_back(std::move(problem));
  }

  bool selected(const Device& device, const DevicePort& port) const {
    const auto& wanted = selection_.devices;
    return wanted.empty() ||
           std::ranges::any_of(wanted, [&](const auto& name) { return names(name, device, port); });
  }

  void check_selection() {
    if (inventory_.devices.empty()) {
      const std::string& any = inventory_.any_interface;
      return fail_all(finding(
          "no_device", "has no RDMA device",
          fmt::format("load its card's driver, or in a container pass in /dev/infiniband; with no "
                      "card, set up Soft-RoCE as root: \"modprobe rdma_rxe && rdma link add rxe0 "
                      "type rxe netdev {}\"",
                      any.empty() ? "INTERFACE" : any)));
    }
    std::vector<std::string> present;
    std::vector<wire::DeviceName> missing = selection_.devices;
    bool any_infiniband = false;
    for (const Device& device : inventory_.devices) {
      for (const DevicePort& port : device.ports) {
        present.push_back(name_of(device, port));
        std::erase_if(missing, [&](const auto& name) { return names(name, device, port); });
        any_infiniband |= port.infiniband() && selected(device, port);
      }
    }
    for (const wire::DeviceName& name : missing) {
      const std::string port = name.port == 0 ? "" : fmt::format(" with a port {}", name.port);
      result_.problems.push_back(
          finding("no_such_device", fmt::format("has no RDMA device {}{}", name.device, port),
                  fmt::format("--rdma-device may name {}", fmt::join(present, ", "))));
    }
    if (selection_.pkey != 0 && !any_infiniband) {
      result_.problems.push_back(
          finding("no_infiniband", "has no InfiniBand port, and only those have partitions",
                  "leave out --pkey; on Ethernet, --lane-address chooses a VLAN by its address"));
    }
  }

  void examine(const Device& device, const DevicePort& port) {
    if (!selected(device, port) || (selection_.pkey != 0 && !port.infiniband())) return;
    note_errors(name_of(device, port), port);
    const auto any_interface = [&](const auto& test) {
      return std::ranges::any_of(port.interfaces, test);
    };
    const std::optional<Obstacle> closed = why_closed(device, port);
    const std::optional<Obstacle> fault = closed ? closed : use_interfaces(device, port);
    if (!fault) return;
    const bool addressed = any_interface([&](const Interface& one) { return has_address(one); });
    // A bond's standby port has no address, and must be given none.
    if (!closed && !addressed && any_interface(std::mem_fn(&Interface::enslaved))) return;
    // With -4 or -6 the user has left out a port whose addresses are of the other version.
    const bool bare = !any_interface([](const Interface& one) { return !one.addresses.empty(); });
    const bool expected =
        !selection_.devices.empty() ||
        (selection_.addresses.empty()
             ? addressed || (!closed && bare)
             : any_interface([&](const Interface& one) { return is_chosen(one); }));
    (expected ? result_.problems : unconfigured_).push_back(*fault);
  }

  static std::optional<Obstacle> why_closed(const Device& device, const DevicePort& port) {
    const std::string name = name_of(device, port);
    if (!device.has_provider) {
      return device_finding(
          "no_provider", name, "but libibverbs cannot use it",
          "install its provider (ibverbs-providers), and check that /dev/infiniband is there");
    }
    if (!device.open_failure.empty()) {
      return finding("no_access",
                     fmt::format("cannot open the RDMA device {}: {}", name, device.open_failure),
                     "check the permissions in /dev/infiniband");
    }
    if (!port.infiniband() && port.link_layer != "Ethernet") {
      return device_finding("unsupported", name, "which is not InfiniBand, RoCE or iWARP",
                            "use TCP: a device such as EFA has no reliable connections");
    }
    return port.active() ? std::nullopt : std::optional(why_down(name, port));
  }

  bool is_chosen(const Interface& interface) const {
    for (const std::string& chosen : selection_.addresses) {
      for (const std::string& address : interface.addresses) {
        const std::optional<Subnet> own = Subnet::parse(address);
        if (own && Subnet::parse(chosen).value().holds(own->base)) return true;
      }
    }
    return false;
  }

  bool has_address(const Interface& interface) const {
    return std::ranges::any_of(interface.addresses, [&](const std::string& address) {
      return has_ip_version(ip_version_, address);
    });
  }

  // Records the port's usable interfaces. If there is none, returns the reason.
  std::optional<Obstacle> use_interfaces(const Device& device, const DevicePort& port) {
    const std::string name = name_of(device, port);
    const std::uint16_t pkey = selection_.pkey;
    if (pkey != 0 && membership(port, pkey) == 0) return not_in_partition(name, pkey);
    std::optional<Obstacle> problem;
    const std::size_t before = result_.usable.size();
    for (const Interface& interface : port.interfaces) {
      if (pkey != 0 && partition_of(interface.pkey) != partition_of(pkey)) continue;
      const std::optional<Obstacle> fault = fault_of(name, port, interface);
      if (!fault) {
        result_.usable.push_back(
            {device.name, port.number, interface.name,
             port.infiniband() ? membership(port, interface.pkey) : std::uint16_t{0}});
        in_use_.push_back(&interface);
      } else if (!problem || has_address(interface)) {
        problem = fault;
      }
    }
    if (result_.usable.size() > before) return std::nullopt;
    return problem ? problem : lacks_interface(name, port);
  }

  static Obstacle not_in_partition(const std::string& name, std::uint16_t pkey) {
    return finding("no_partition",
                   fmt::format("is not in partition {} on {}", pkey_text(pkey), name),
                   how_to_join(pkey));
  }

  std::optional<Obstacle> fault_of(const std::string& name, const DevicePort& port,
                                   const Interface& interface) const {
    if (port.infiniband() && interface.pkey != 0 && membership(port, interface.pkey) == 0) {
      return not_in_partition(name, interface.pkey);
    }
    if (!has_address(interface)) {
      const std::string version = ip_version_ == 0 ? "" : fmt::format("v{}", ip_version_);
      return device_finding(
          "no_address", name, fmt::format("but no IP{} address on it", version),
          fmt::format("give {0} one, as with \"ip address add ADDRESS/BITS dev {0}\"",
                      interface.name));
    }
    if (interface.up) return std::nullopt;
    return device_finding("interface_down", name,
                          fmt::format("but its interface {} is down", interface.name),
                          fmt::format("run \"ip link set {} up\"", interface.name));
  }

  Obstacle lacks_interface(const std::string& name, const DevicePort& port) const {
    if (!port.infiniband()) {
      return device_finding(
          "no_address", name, "but no network interface on it",
          "in a container, use the host's network, or move the interface into it");
    }
    if (port.interfaces.empty()) {
      return device_finding("no_ipoib", name, "but no IPoIB interface on it",
                            "run \"modprobe ib_ipoib\", and give the interface an address");
    }
    return finding(
        "no_ipoib",
        fmt::format("is in partition {} on {}, but has no IPoIB interface for it",
                    pkey_text(selection_.pkey), name),
        fmt::format("run \"ip link add link {0} name {0}.{1:04x} type ipoib pkey {1:#06x}\", and "
                    "give it an address",
                    port.interfaces.front().name, selection_.pkey | kFullMember));
  }

  void note_errors(const std::string& name, const DevicePort& port) {
    constexpr std::array<std::string_view, 4> kOfTheCable{
        "symbol_error", "port_rcv_errors", "link_error_recovery", "local_link_integrity_errors"};
    std::vector<std::string> counted;
    for (const wire::Counter& counter : port.errors) {
      if (counter.value > 0 && std::ranges::count(kOfTheCable, counter.name) > 0) {
        counted.push_back(fmt::format("{} {}", counter.name, counter.value));
      }
    }
    if (counted.empty()) return;
    result_.notes.push_back(finding(
        "link_errors", fmt::format("has counted errors on {}: {}", name, fmt::join(counted, ", ")),
        "if they rise during a copy, reseat or replace the cable"));
  }

  // By default Linux answers for any of its addresses on any interface, and a peer then sends one
  // port's packets to another, which drops them.
  void check_arp() {
    for (const Interface* one : in_use_) {
      for (const Interface* other : in_use_) {
        if (one->name == other->name || !one->answers_for_others || !share_subnet(*one, *other)) {
          continue;
        }
        return result_.notes.push_back(finding(
            "arp_flux",
            fmt::format("has {} and {} on one subnet, where each answers ARP for the other",
                        one->name, other->name),
            "give each its own subnet, or set arp_ignore=1, arp_announce=2 and rp_filter=2 in "
            "sysctl's net.ipv4.conf.all"));
      }
    }
  }

  static bool share_subnet(const Interface& one, const Interface& other) {
    for (const std::string& ours : one.addresses) {
      for (const std::string& theirs : other.addresses) {
        const std::optional<Subnet> a = Subnet::parse(ours);
        const std::optional<Subnet> b = Subnet::parse(theirs);
        if (a && b && a->base.family() == AF_INET && a->holds(b->base)) return true;
      }
    }
    return false;
  }

  void check_host() {
    if (!inventory_.uring_failure.empty()) {
      result_.notes.push_back(
          finding("no_io_uring",
                  fmt::format("cannot use io_uring ({}), so threads will drive its disks",
                              inventory_.uring_failure),
                  "run \"sysctl kernel.io_uring_disabled=0\"; in a container, allow it in the "
                  "seccomp profile"));
    }
    for (const Device& device : inventory_.devices) {
      for (const wire::Registration& trial : device.registrations) {
        if (trial.refusal.empty() || inventory_.lockable_bytes < kMinLockableBytes) continue;
        return result_.notes.push_back(finding(
            "no_file_pages",
            fmt::format("cannot register every kind of file page on {}, so that data takes one "
                        "more copy",
                        device.name),
            "a newer kernel may allow it; Linux 6.12 does"));
      }
    }
  }

  void check_locked_memory() {
    const std::uint64_t bytes = inventory_.lockable_bytes;
    std::set<std::pair<std::string, std::uint32_t>> ports;
    for (const Diagnosis::Usable& one : result_.usable) ports.emplace(one.device, one.port);
    const std::uint64_t ample = kAmpleLockableBytes * std::min<std::size_t>(ports.size(), 8);
    const std::string limit = "may lock only " + format_bytes(bytes) + " of memory";
    if (bytes < kMinLockableBytes) {
      const Obstacle problem =
          finding("locked_memory", limit + ", and RDMA needs " + format_bytes(kMinLockableBytes),
                  kRaiseMemlock);
      // With no port to use, that is the first thing to say.
      result_.usable.empty() ? result_.notes.push_back(problem) : fail_all(problem);
    } else if (bytes < ample) {
      result_.notes.push_back(finding(
          "little_locked_memory",
          limit + ", which works, but " + format_bytes(ample) + " would be faster", kRaiseMemlock));
    }
  }

  const wire::Inventory& inventory_;
  const wire::FabricOptions& selection_;
  const std::uint32_t ip_version_;
  Diagnosis result_;
  std::vector<Obstacle> unconfigured_;  // these are only notes, as long as another port works
  std::vector<const Interface*> in_use_;
};

}  // namespace

Diagnosis diagnose(const wire::Inventory& inventory, const wire::LaneOptions& options) {
  return Diagnoser(inventory, options).run();
}

}  // namespace rdcp::net
