#include "rdcp/base/host.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "rdcp/base/mapping.hpp"

namespace rdcp {
namespace {

std::uint64_t soft_limit(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur;
}

}  // namespace

void raise_limits() {
  for (const int resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    (void)::setrlimit(resource, &limit);
  }
}

unsigned usable_cores() {
  cpu_set_t set;
  // The call fails only on a machine with more cores than a cpu_set_t holds.
  if (::sched_getaffinity(0, sizeof set, &set) != 0) return CPU_SETSIZE;
  return static_cast<unsigned>(CPU_COUNT(&set));
}

std::uint64_t unused_descriptors() {
  std::error_code no_proc;
  const std::filesystem::directory_iterator open("/proc/self/fd", no_proc);
  const auto used = static_cast<std::uint64_t>(std::distance(begin(open), end(open)));
  return std::max(soft_limit(RLIMIT_NOFILE), used) - used;
}

std::uint64_t lockable_bytes() {
  constexpr std::uint64_t kPlenty = 1024 * kMiB;
  const std::uint64_t limit = soft_limit(RLIMIT_MEMLOCK);
  if (limit >= kPlenty) return kPlenty;
  // CAP_IPC_LOCK lifts the limit, but not from inside a user namespace. Locking untouched pages
  // past the limit puts to the kernel the question that verbs will, and costs no memory.
  const Mapping probe = Mapping::anonymous(limit + kMiB);
  return ::mlock2(probe.bytes().data(), probe.bytes().size(), MLOCK_ONFAULT) == 0 ? kPlenty : limit;
}

std::string kernel_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot;
}

std::string network_identity() {
  const std::string kernel = kernel_identity();
  struct stat status {};
  if (kernel.empty() || ::stat("/proc/self/ns/net", &status) != 0) return {};
  return kernel + '/' + std::to_string(status.st_ino);
}

}  // namespace rdcp
