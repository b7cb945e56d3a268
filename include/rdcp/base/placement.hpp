// The cores and NUMA nodes of this machine, as far as this process may use them.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "rdcp/base/basics.hpp"

namespace rdcp {

// Those of its CPU set, or fewer if its quota would not keep them busy.
unsigned usable_cores();
// The tightest quota of its control groups, rounded up. `root` holds proc and sys.
std::optional<unsigned> quota_in_cores(const std::filesystem::path& root);

// Of a device's directory in sysfs, or else of the nearest above it that states one.
std::optional<std::uint32_t> numa_node_of(const std::filesystem::path& device);
// Those in the calling thread's CPU set.
std::vector<unsigned> cores_of_node(std::uint32_t node);
// With no cores, the thread stays free.
void keep_thread_on(const std::vector<unsigned>& cores);

// While it lives, the pages that its thread first touches come from that node if they can. It
// yields to a policy that the user has set, as with numactl.
class NodePreference : Pinned {
 public:
  explicit NodePreference(std::optional<std::uint32_t> node);
  ~NodePreference();

 private:
  bool set_ = false;
};

}  // namespace rdcp
