#include "rdcp/fs/runs.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "rdcp/base/host.hpp"
#include "rdcp/crypto/keys.hpp"
#include "rdcp/fs/hidden_names.hpp"
#include "rdcp/fs/status.hpp"
#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

// A run's number has 32 bits for the host, one bit for --delay-updates, and 31 for the PID.
constexpr std::uint64_t kDelaysBit = 1ULL << 31U;

std::uint64_t host_of(std::uint64_t run) { return run >> 32U; }
pid_t process_of(std::uint64_t run) { return static_cast<pid_t>(run % kDelaysBit); }

// A host here is a set of process IDs: one PID namespace, from one boot to the next.
std::uint64_t this_host() {
  std::error_code unknown;
  std::string identity = std::filesystem::read_symlink("/proc/self/ns/pid", unknown);
  const std::string kernel = kernel_identity();
  if (!unknown && !kernel.empty()) return transfer::hash_of_name(kernel + identity);
  // Without /proc the host is random, so that no other process takes this host for its own.
  crypto::Key random{};
  crypto::fill_random(random);
  return transfer::hash_of_name(as_text(random));
}

// Under hidepid, /proc does not show a live process of another user, but kill() still finds it.
bool is_over(pid_t process) {
  if (::kill(process, 0) != 0) return errno == ESRCH;
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  bool zombie = false;
  for (std::string line; std::getline(status, line);) {
    zombie = zombie || line.starts_with("State:\tZ");
    if (line == "Threads:\t1") return zombie;
  }
  return false;
}

bool is_locked(int directory, const char* name) {
  const Fd fd(::openat(directory, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return fd && ::flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// Returns the time by the clock that stamps the directory's files, which on NFS is the server's.
std::time_t time_in(int directory, std::uint64_t own) {
  const std::string name = new_marker(own);
  if (!create_marker(directory, name)) return std::time(nullptr);  // as on a full disk
  const Stat status = status_of(directory, name.c_str());
  remove_hidden(directory, name.c_str());
  return status.st_ctim.tv_sec;
}

}  // namespace

std::uint64_t own_run(bool delays) {
  static const std::uint64_t host = this_host();
  return host << 32U | (delays ? kDelaysBit : 0) | static_cast<std::uint64_t>(::getpid());
}

std::uint64_t distinct_run(bool delays) {
  static std::atomic<std::uint64_t> runs = 0;
  return own_run(delays) ^ runs++ << 32U;
}

std::string new_marker(std::uint64_t run) {
  static std::atomic<std::uint32_t> serial = 0;
  return transfer::marker_name(serial++, run);
}

Fd create_marker(int directory, const std::string& name, mode_t mode) {
  return Fd(::openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

std::uint64_t given_up(std::uint64_t run) { return round_down(run, kDelaysBit); }
std::uint64_t of_no_host(std::uint64_t run) { return run % kDelaysBit; }

Writer writer_of(int directory, const char* hidden_name, std::uint64_t own,
                 std::chrono::seconds silence) {
  constexpr std::chrono::hours kSilenceWhileDelayed{24};
  const std::optional<Stat> status = look_up(directory, hidden_name);
  if (!status || S_ISDIR(status->st_mode) || (status->st_uid != ::geteuid() && ::geteuid() != 0)) {
    return Writer::active;
  }
  std::uint64_t run =
      transfer::parse_partial_name(hidden_name).value_or(transfer::PartialName{}).run;
  if (run == 0) run = holder_of_claim(directory, hidden_name);
  if (process_of(run) == 0) return Writer::gone;
  if (host_of(run) == host_of(own)) {
    if (is_over(process_of(run))) return Writer::gone;
    silence = kSilenceWhileDelayed;  // the process is stopped, or its ID has been reused
  }
  if ((run & kDelaysBit) != 0) silence = kSilenceWhileDelayed;
  // This host's clock is good enough for a long silence, and reading the server's costs a write.
  const std::time_t now = silence < kSilenceToRemove ? time_in(directory, own) : std::time(nullptr);
  if (now - status->st_ctim.tv_sec <= silence.count()) return Writer::active;
  return S_ISREG(status->st_mode) && is_locked(directory, hidden_name) ? Writer::active
                                                                       : Writer::silent;
}

}  // namespace rdcp::fs
