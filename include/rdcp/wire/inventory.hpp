// A host's RDMA devices and limits. An end sends them to the Coordinator for --doctor.
#pragma once

#include "rdcp/wire/frame.hpp"

namespace rdcp::wire {

// A network interface that belongs to an RDMA port.
struct Interface {
  std::string name;
  bool up = false;
  std::uint32_t mtu = 0;
  std::uint16_t pkey = 0;              // IPoIB's
  std::vector<std::string> addresses;  // "192.0.2.1/24"
  bool enslaved = false;               // to a bond, say
  bool answers_for_others = false;     // it answers ARP requests for other interfaces' addresses

  void fields(auto& io) { io(name, up, mtu, pkey, addresses, enslaved, answers_for_others); }
};

struct Gid {
  std::uint32_t index = 0;
  std::string value;
  std::string type;
  std::string interface;

  void fields(auto& io) { io(index, value, type, interface); }
};

struct Counter {
  std::string name;
  std::uint64_t value = 0;

  void fields(auto& io) { io(name, value); }
};

// The strings are as sysfs gives them.
struct DevicePort {
  std::uint32_t number = 0;
  std::string state;           // "ACTIVE"
  std::string physical_state;  // "LinkUp"
  std::string link_layer;      // "InfiniBand" or "Ethernet"
  std::string rate;            // "100 Gb/sec (4X EDR)"
  std::uint32_t mtu = 0;       // 0 if the device cannot be opened
  std::uint16_t lid = 0;
  std::uint16_t manager_lid = 0;
  std::vector<Gid> gids;
  std::vector<std::uint16_t> pkeys;  // with the top bit for a full member
  std::vector<Counter> errors;
  std::vector<Interface> interfaces;

  void fields(auto& io) {
    io(number, state, physical_state, link_layer, rate, mtu, lid, manager_lid, gids, pkeys, errors,
       interfaces);
  }
  bool active() const { return state == "ACTIVE"; }
  bool infiniband() const { return link_layer == "InfiniBand"; }
};

// An attempt to register a file's own pages.
struct Registration {
  enum class Kind : std::uint8_t { file_source, tmpfs_source, tmpfs_destination };
  Kind kind{};
  std::string refusal;  // empty if it worked

  void fields(auto& io) { io(kind, refusal); }
};

struct Device {
  std::string name;
  bool iwarp = false;
  std::optional<std::uint32_t> numa_node;
  bool has_provider = true;
  std::string open_failure;
  std::vector<DevicePort> ports;
  std::vector<Registration> registrations;

  void fields(auto& io) {
    io(name, iwarp, numa_node, has_provider, open_failure, ports, registrations);
  }
};

struct Inventory {
  static constexpr Type kType = Type::inventory;
  std::vector<Device> devices;
  std::string cm_failure;  // why rdma_cm binds no address to a port
  std::uint64_t lockable_bytes = 0;
  std::string uring_failure;
  std::uint32_t cores = 0;
  std::string kernel;
  std::string any_interface;    // one that has an address, and so could carry Soft-RoCE
  std::string library_failure;  // why libibverbs or librdmacm cannot be loaded

  void fields(auto& io) {
    io(devices, cm_failure, lockable_bytes, uring_failure, cores, kernel, any_interface,
       library_failure);
  }
  // Limits the work that a peer's Inventory can cause.
  static constexpr std::size_t kMaxBytes = 512 * kKiB;
  bool fits() const;
};

}  // namespace rdcp::wire
