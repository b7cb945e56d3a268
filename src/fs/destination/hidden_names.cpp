#include "rdcp/fs/hidden_names.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "rdcp/base/host.hpp"
#include "rdcp/fs/metadata.hpp"
#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

// A run's number: 32 bits for the host, one that says that it delays its renames, and the PID.
constexpr std::uint64_t kDelaysBit = 1ULL << 31U;
constexpr std::size_t kMostScans = 256;

std::uint64_t own_run(bool delays) {
  std::error_code unknown;
  const std::string processes = std::filesystem::read_symlink("/proc/self/ns/pid", unknown);
  return transfer::hash_of_name(kernel_identity() + processes) << 32U | (delays ? kDelaysBit : 0) |
         static_cast<std::uint64_t>(::getpid());
}

// A process that is dead, though not yet reaped, has no program.
bool is_alive(std::uint64_t pid) {
  std::error_code error;
  (void)std::filesystem::read_symlink("/proc/" + std::to_string(pid) + "/exe", error);
  return error != std::errc::no_such_file_or_directory;
}

void rename_to_own_name(int directory, const std::string& hidden, const std::string& name) {
  if (::renameat(directory, hidden.c_str(), directory, name.c_str()) != 0) {
    throw system_error(Status::partial, "cannot rename the finished copy to");
  }
}

}  // namespace

void remove_hidden(int directory, const char* hidden_name) {
  if (::unlinkat(directory, hidden_name, 0) != 0 && !leads_nowhere(errno)) {
    throw system_error(Status::partial, "cannot remove a partial file beside");
  }
}

HiddenNames::HiddenNames(DirectoryCache& directories, const wire::CopyOptions& options,
                         std::pmr::memory_resource* tables)
    : directories_(directories),
      options_(options),
      tables_(tables),
      run_(own_run(options.stages())) {}

HiddenNames::~HiddenNames() {
  for (const auto& [number, file] : held_) drop(file.location(), file.worth_keeping);
  for (auto& queue : delayed_) {
    for (; !queue.empty(); queue.pop_front())
      drop(queue.front().location(), queue.front().worth_keeping);
  }
}

std::string HiddenNames::of(std::string_view name) const {
  return transfer::partial_name(name, run_);
}

void HiddenNames::give_up(int directory, std::string_view name) const {
  const std::string ownerless = transfer::partial_name(name, round_down(run_, kDelaysBit));
  (void)::renameat(directory, of(name).c_str(), directory, ownerless.c_str());
}

void HiddenNames::drop(const transfer::Location& file, bool keep) {
  try {
    const DirectoryFd directory = directories_.open(file.directory);
    if (keep) return give_up(directory->get(), file.name);
    (void)::unlinkat(directory->get(), of(file.name).c_str(), 0);
  } catch (const Error&) {  // the directory has gone, or a later run will find the file
  }
}

HiddenNames::Delayed HiddenNames::waiting(const transfer::Incoming& item) const {
  return {item.directory, std::pmr::string(item.entry.name, tables_),
          options_.partial && item.entry.size > kMiB && !item.leader};
}

void HiddenNames::hold(const transfer::Incoming& item) {
  const std::lock_guard lock(mutex_);
  held_.emplace(item.number, waiting(item));
}

void HiddenNames::publish(int directory, const transfer::Incoming& item) {
  const wire::Entry& entry = item.entry;
  if (!options_.stages()) rename_to_own_name(directory, of(entry.name), entry.name);
  const std::lock_guard lock(mutex_);
  held_.erase(item.number);
  if (options_.stages())
    delayed_.at(entry.kind == wire::Kind::link ? 1 : 0).push_back(waiting(item));
}

void HiddenNames::withdraw(int directory, const transfer::Incoming& item) {
  remove_hidden(directory, of(item.entry.name).c_str());
  const std::lock_guard lock(mutex_);
  held_.erase(item.number);
}

bool HiddenNames::holds(const transfer::Incoming& item) {
  const std::lock_guard lock(mutex_);
  return held_.contains(item.number);
}

void HiddenNames::cancel(const transfer::Location& file) {
  const std::lock_guard lock(mutex_);
  for (Delayed& delayed : delayed_.front()) {
    if (delayed.directory == file.directory && std::string_view(delayed.name) == file.name) {
      delayed.cancelled = true;
    }
  }
}

std::vector<Error> HiddenNames::publish_delayed(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  std::vector<Error> problems;
  // Each goes as it is done. To sweep a spilled table would bring all of it into memory at once.
  for (auto& queue : delayed_) {
    for (; !queue.empty(); queue.pop_front()) {
      const transfer::Location file = queue.front().location();
      progress(file.directory, file.name);
      try {
        const DirectoryFd directory = directories_.open(file.directory);
        queue.front().cancelled ? remove_hidden(directory->get(), of(file.name).c_str())
                                : rename_to_own_name(directory->get(), of(file.name), file.name);
      } catch (Error& error) {
        problems.push_back(std::move(error).on(full_path(*file.directory, file.name)));
        drop(file);
      }
    }
  }
  return problems;
}

bool HiddenNames::is_abandoned(int directory, const char* hidden_name) const {
  const std::uint64_t run = transfer::parse_partial_name(hidden_name).value().run;
  Stat status{};
  if (::fstatat(directory, hidden_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      S_ISDIR(status.st_mode) || (status.st_uid != ::geteuid() && ::geteuid() != 0)) {
    return false;
  }
  if (run >> 32U == run_ >> 32U) return !is_alive(run % kDelaysBit);

  // Only a large file that is being written is locked. A small one lives for a moment, but one that
  // waits to be renamed may wait for hours.
  constexpr std::time_t kMoment = 10;
  constexpr std::time_t kWithoutLocks = 600;
  constexpr std::time_t kWhileDelayed = 86'400;
  std::time_t patience = kWithoutLocks;
  if (S_ISREG(status.st_mode)) {
    const Fd fd(::openat(directory, hidden_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (fd && ::flock(fd.get(), LOCK_EX | LOCK_NB) == 0) {
      patience = kMoment;
    } else if (errno == EWOULDBLOCK) {
      return false;
    }
  }
  if ((run & kDelaysBit) != 0) patience = kWhileDelayed;
  return status.st_ctim.tv_sec + patience < std::time(nullptr);
}

std::shared_ptr<const HiddenNames::Scan> HiddenNames::scan(int directory,
                                                           const transfer::PlacePtr& place) {
  std::unique_lock lock(mutex_);
  auto found = std::find_if(scans_.begin(), scans_.end(),
                            [&](const auto& other) { return other->place == place; });
  if (found == scans_.end()) {
    if (scans_.size() == kMostScans) scans_.pop_back();
    scans_.push_back(std::make_shared<Scan>(place, tables_));
    found = std::prev(scans_.end());
  }
  std::rotate(scans_.begin(), found, std::next(found));
  std::shared_ptr<Scan> result = scans_.front();
  lock.unlock();

  if (const std::lock_guard scanning(result->mutex); !result->done) {
    try {
      NameStream stream(directory);
      while (const char* name = stream.next()) {
        const auto parts = transfer::parse_partial_name(name);
        if (parts && parts->run != run_) result->names.emplace(name);
      }
    } catch (const Error& error) {
      // In a directory that may be written to and not read, nothing is taken up.
      if (error.number != EACCES) throw;
    }
    result->done = true;
  }
  return result;
}

std::vector<std::string> HiddenNames::leftovers_of(int directory, const transfer::Location& file) {
  const std::shared_ptr<const Scan> seen = scan(directory, file.directory);
  if (seen->names.empty()) return {};
  std::vector<std::string> names(
      seen->names.lower_bound(std::pmr::string(transfer::partial_name(file.name, 0))),
      seen->names.upper_bound(std::pmr::string(transfer::partial_name(file.name, UINT64_MAX))));
  std::erase_if(names,
                [&](const std::string& name) { return !is_abandoned(directory, name.c_str()); });
  return names;
}

void HiddenNames::sweep(int directory, const transfer::PlacePtr& place) {
  const std::shared_ptr<const Scan> seen = scan(directory, place);
  for (const std::pmr::string& name : seen->names) {
    if (is_abandoned(directory, name.c_str())) remove_hidden(directory, name.c_str());
  }
}

}  // namespace rdcp::fs
