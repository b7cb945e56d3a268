#include "landlock.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "rdcp/base/error.hpp"

namespace rdcp::daemon {
namespace {

// These are the kernel's numbers. EL8's headers lack them, and a program that is built with those
// headers must still use Landlock on a newer kernel. Only Alpha and MIPS number the calls
// otherwise.
constexpr long kCreateRuleset = 444;
constexpr long kAddRule = 445;
constexpr long kRestrictSelf = 446;
constexpr unsigned kAskVersion = 1;
constexpr int kRuleForPath = 1;
constexpr std::uint64_t kExecute = 1U << 0U;
constexpr std::uint64_t kWriteFile = 1U << 1U;
constexpr std::uint64_t kReadFile = 1U << 2U;
constexpr std::uint64_t kReadDirectory = 1U << 3U;
constexpr std::uint64_t kMakeCharacterDevice = 1U << 6U;
constexpr std::uint64_t kMakeBlockDevice = 1U << 11U;
struct [[gnu::packed]] PathRule {
  std::uint64_t rights;
  std::int32_t beneath;
};

long landlock_version() { return ::syscall(kCreateRuleset, nullptr, 0, kAskVersion); }

void require_landlock(bool succeeded) {
  if (!succeeded) throw system_error(Status::start, "cannot set up Landlock");
}

}  // namespace

// The first version forbids every link and rename between directories, which -H needs.
bool has_landlock() { return landlock_version() >= 2; }

void restrict_to(const Fd& directory, bool writes) {
  if (!has_landlock()) return;
  // Version 2 has 14 rights over files, and version 3 adds truncation.
  const std::uint64_t all = (1U << (landlock_version() == 2 ? 14U : 15U)) - 1;
  constexpr std::uint64_t kRead = kReadFile | kReadDirectory;
  constexpr std::uint64_t kNever = kExecute | kMakeCharacterDevice | kMakeBlockDevice;

  const Fd rules(static_cast<int>(::syscall(kCreateRuleset, &all, sizeof all, 0)));
  require_landlock(static_cast<bool>(rules));
  const auto allow = [&](const Fd& beneath, std::uint64_t rights) {
    const PathRule rule{rights, beneath.get()};
    require_landlock(!beneath || ::syscall(kAddRule, rules.get(), kRuleForPath, &rule, 0) == 0);
  };
  const auto open = [](const char* path) {
    return Fd(::open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
  };
  allow(directory, writes ? all & ~kNever : kRead);
  allow(open("/dev/infiniband"), kRead | kWriteFile);
  // For the RDMA libraries, the names of users and groups, and what rdcp asks of the kernel.
  for (const char* path :
       {"/usr", "/lib", "/lib64", "/etc", "/proc", "/sys", "/var/lib/sss", "/run/systemd/userdb"}) {
    allow(open(path), kRead);
  }
  require_landlock(::syscall(kRestrictSelf, rules.get(), 0) == 0);
}

}  // namespace rdcp::daemon
