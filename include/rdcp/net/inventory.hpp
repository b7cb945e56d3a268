// What this host has for RDMA, and what is wrong with it.
#pragma once

#include <filesystem>

#include "rdcp/wire/inventory.hpp"
#include "rdcp/wire/lanes.hpp"

namespace rdcp::net {

// Less locked memory than this does not hold one lane of the smallest chunks.
constexpr std::uint64_t kMinLockableBytes = kMiB;

// How much to find out. Some devices take a command to their firmware for each P_Key and counter.
enum class Depth : std::uint8_t { ports, partitions, everything };

struct Surveyed {
  wire::Survey survey;
  std::vector<wire::Obstacle> left_out;  // RDMA ports that the user would expect in it
};

// For the other end, as far as the options allow. It leaves RDMA devices untouched unless
// `with_rdma`.
Surveyed survey(bool with_rdma, const wire::LaneOptions& options, Depth depth);

// For the doctor. It knows nothing of io_uring.
wire::Inventory take_inventory();

// The rest are pure functions of the files beneath `root`, or of an inventory.

std::vector<wire::Device> read_devices(const std::filesystem::path& root,
                                       const std::vector<wire::Port>& addresses, Depth depth);
// Of an IPoIB interface, or a bond of them; otherwise 0.
std::uint16_t read_pkey(const std::filesystem::path& root, const std::string& interface);

struct Diagnosis {
  struct Usable {
    std::string device;
    std::uint32_t port = 0;
    std::string interface;
    std::uint16_t pkey = 0;  // as the port's table has it
  };

  std::vector<Usable> usable;
  // Each costs a port, or all of them. The port that comes nearest to working is first.
  std::vector<wire::Obstacle> problems;
  // What costs only speed, or nothing: a port that was never set up, while another works.
  std::vector<wire::Obstacle> notes;
};

Diagnosis diagnose(const wire::Inventory& inventory, const wire::LaneOptions& options);

}  // namespace rdcp::net
