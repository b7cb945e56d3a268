// The formats are those of the kernel's sysfs-class-infiniband and sysfs-class-net. A file that is
// missing or cannot be read, as for an unused GID, counts as empty.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "rdcp/base/address.hpp"
#include "rdcp/base/placement.hpp"
#include "rdcp/net/inventory.hpp"
#include "rdcp/net/partition.hpp"

namespace rdcp::net {
namespace {

using std::filesystem::path;

std::string line_in(const path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// Decimal, or hexadecimal after 0x.
template <class Number>
Number number_in(const path& file) {
  return static_cast<Number>(std::strtoull(line_in(file).c_str(), nullptr, 0));
}

// "ACTIVE" from "4: ACTIVE".
std::string label_in(const path& file) {
  const std::string line = line_in(file);
  return line.substr(line.find(' ') + 1);
}

// Shorter names first, so that numbers are in order.
std::vector<std::string> names_in(const path& directory) {
  std::vector<std::string> names;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(directory, none)) {
    if (names.size() < wire::kMaxListItems) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return names;
}

std::uint32_t index_named(const std::string& name) {
  return static_cast<std::uint32_t>(std::strtoul(name.c_str(), nullptr, 10));
}

// The last eight bytes of a GID, or of an IPoIB hardware address, in hexadecimal digits.
std::string guid_in(const path& file) {
  std::string digits = line_in(file);
  std::erase(digits, ':');
  return digits.substr(digits.size() - std::min<std::size_t>(digits.size(), 16));
}

std::vector<wire::Gid> read_gids(const path& port, bool infiniband, Depth depth) {
  std::vector<wire::Gid> gids;
  for (const std::string& index :
       depth == Depth::everything ? names_in(port / "gids") : std::vector<std::string>{"0"}) {
    const std::optional<Address> gid = Address::parse(line_in(port / "gids" / index));
    // An unused entry is zero, but for InfiniBand's subnet prefix.
    if (!gid || (infiniband ? gid->text().ends_with("::") : gid->text() == "::")) continue;
    gids.push_back({index_named(index), gid->text(), line_in(port / "gid_attrs/types" / index),
                    line_in(port / "gid_attrs/ndevs" / index)});
  }
  return gids;
}

// Each driver names its counters differently, so error counters are found by keywords.
std::vector<wire::Counter> read_errors(const path& port) {
  constexpr std::array kSigns{"err",  "discard", "drop",    "down",     "out_of",
                              "_nak", "retrans", "timeout", "duplicate"};
  std::vector<wire::Counter> errors;
  for (const char* folder : {"counters", "hw_counters"}) {
    for (const std::string& name : names_in(port / folder)) {
      const auto shows = [&](const char* sign) { return name.find(sign) != std::string::npos; };
      std::uint64_t value = 0;
      if (std::ranges::any_of(kSigns, shows) && std::ifstream(port / folder / name) >> value) {
        errors.push_back({name, value});
      }
    }
  }
  return errors;
}

wire::Interface read_interface(const path& root, const std::string& name,
                               const std::vector<wire::Port>& addresses) {
  const path folder = root / "sys/class/net" / name;
  const std::string state = line_in(folder / "operstate");
  const auto ignores = [&](const std::string& which) {
    return number_in<int>(root / "proc/sys/net/ipv4/conf" / which / "arp_ignore") != 0;
  };
  wire::Interface interface {
    .name = name, .up = state == "up" || state == "unknown",
    .mtu = number_in<std::uint32_t>(folder / "mtu"), .pkey = read_pkey(root, name),
    .enslaved = ::access((folder / "master").c_str(), F_OK) == 0,
    .answers_for_others = !ignores(name) && !ignores("all")
  };
  for (const wire::Port& address : addresses) {
    if (address.interface != name) continue;
    interface.addresses.push_back(fmt::format("{}/{}", address.address, address.prefix_bits));
  }
  return interface;
}

// On Ethernet the GIDs name a port's interfaces. An IPoIB interface has its port's GUID in its
// hardware address.
std::vector<std::string> interfaces_of(const path& root, const path& folder,
                                       const std::string& device, const wire::DevicePort& port,
                                       const std::vector<wire::Port>& addresses) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  };
  for (const wire::Gid& gid : port.gids) add(gid.interface);
  if (port.infiniband()) {
    const std::string guid = guid_in(folder / "gids/0");
    for (const std::string& name : names_in(root / "sys/class/net")) {
      if (guid_in(root / "sys/class/net" / name / "address") == guid) add(name);
    }
  }
  for (const wire::Port& address : addresses) {
    if (address.rdma_device == device && address.rdma_port == port.number) add(address.interface);
  }
  return names;
}

wire::DevicePort read_port(const path& folder, Depth depth) {
  wire::DevicePort port{.number = index_named(folder.filename()),
                        .state = label_in(folder / "state"),
                        .physical_state = label_in(folder / "phys_state"),
                        .link_layer = line_in(folder / "link_layer"),
                        .rate = line_in(folder / "rate"),
                        .lid = number_in<std::uint16_t>(folder / "lid"),
                        .manager_lid = number_in<std::uint16_t>(folder / "sm_lid")};
  port.gids = read_gids(folder, port.infiniband(), depth);
  if (depth == Depth::everything) port.errors = read_errors(folder);
  if (depth == Depth::ports || (depth == Depth::partitions && !port.active())) return port;
  for (const std::string& index : names_in(folder / "pkeys")) {
    const auto pkey = number_in<std::uint16_t>(folder / "pkeys" / index);
    if (partition_of(pkey) != 0) port.pkeys.push_back(pkey);
  }
  return port;
}

}  // namespace

// Like rdma_cm, this takes the P_Key from bytes 8 and 9 of the 20-byte broadcast address.
std::uint16_t read_pkey(const path& root, const std::string& interface) {
  std::string digits = line_in(root / "sys/class/net" / interface / "broadcast");
  std::erase(digits, ':');
  if (digits.size() != 40) return 0;
  return static_cast<std::uint16_t>(std::strtoul(digits.substr(16, 4).c_str(), nullptr, 16));
}

std::vector<wire::Device> read_devices(const path& root, const std::vector<wire::Port>& addresses,
                                       Depth depth) {
  std::vector<wire::Device> devices;
  for (const std::string& name : names_in(root / "sys/class/infiniband")) {
    const path top = root / "sys/class/infiniband" / name;
    wire::Device& device = devices.emplace_back(
        wire::Device{name, label_in(top / "node_type") == "RNIC", numa_node_of(top)});
    for (const std::string& number : names_in(top / "ports")) {
      const path folder = top / "ports" / number;
      wire::DevicePort& port = device.ports.emplace_back(read_port(folder, depth));
      for (const std::string& interface : interfaces_of(root, folder, name, port, addresses)) {
        port.interfaces.push_back(read_interface(root, interface, addresses));
        // A software device is where its network card is.
        if (!device.numa_node) device.numa_node = numa_node_of(root / "sys/class/net" / interface);
      }
    }
  }
  return devices;
}

}  // namespace rdcp::net
