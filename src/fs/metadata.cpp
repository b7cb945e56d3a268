#include "rdcp/fs/metadata.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "rdcp/base/host.hpp"
#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

// In the order of wire::Kind.
constexpr std::array<mode_t, 7> kTypeBits{S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR,
                                          S_IFBLK, S_IFIFO, S_IFSOCK};
constexpr mode_t kSetIdBits = S_ISUID | S_ISGID;

wire::Timestamp timestamp_of(timespec time) {
  return {time.tv_sec, static_cast<std::uint32_t>(time.tv_nsec)};
}

// Calls getpwnam_r or one of its kin, and copies out one field of the record.
template <class Result, class Key, class Record, class Field>
Result account_field(int (*get)(Key, Record*, char*, std::size_t, Record**),
                     std::type_identity_t<Key> key, Field Record::*field) {
  for (std::vector<char> buffer(4 * kKiB);; buffer.resize(2 * buffer.size())) {
    Record record{};
    Record* found = nullptr;
    if (get(key, &record, buffer.data(), buffer.size(), &found) == ERANGE) continue;
    return found != nullptr ? Result(record.*field) : Result();
  }
}

using Id = std::optional<std::uint32_t>;

std::string user_name(const std::uint32_t& uid) {
  return account_field<std::string>(::getpwuid_r, uid, &passwd::pw_name);
}
std::string group_name(const std::uint32_t& gid) {
  return account_field<std::string>(::getgrgid_r, gid, &group::gr_name);
}
Id user_id(const std::string& name) {
  return account_field<Id>(::getpwnam_r, name.c_str(), &passwd::pw_uid);
}
Id group_id(const std::string& name) {
  return account_field<Id>(::getgrnam_r, name.c_str(), &group::gr_gid);
}

// The mode goes after the owner, as chown clears the set-ID bits, and last of all, as it may take
// away the right to do the rest.
void apply_with(const Settings& settings, auto chown, auto utimens, auto chmod) {
  if ((settings.uid || settings.gid) &&
      chown(settings.uid.value_or(-1), settings.gid.value_or(-1)) != 0 &&
      (errno != EPERM || ::geteuid() == 0)) {
    throw system_error(Status::partial, "cannot set the owner of");
  }
  if (settings.mtime) {
    const std::array times{timespec{0, UTIME_OMIT},
                           timespec{settings.mtime->seconds, settings.mtime->nanoseconds}};
    if (utimens(times.data()) != 0) throw system_error(Status::partial, "cannot set the time of");
  }
  if (settings.mode && chmod(*settings.mode) != 0) {
    throw system_error(Status::partial, "cannot set the mode of");
  }
}

}  // namespace

wire::Kind kind_of(const Stat& status) {
  // The kernel's anonymous inodes have no type, and are as little use as a socket.
  const auto* found = std::find(kTypeBits.begin(), kTypeBits.end() - 1, status.st_mode & S_IFMT);
  return static_cast<wire::Kind>(found - kTypeBits.begin());
}

mode_t type_bits_of(wire::Kind kind) { return kTypeBits.at(static_cast<std::size_t>(kind)); }

wire::Timestamp mtime_of(const Stat& status) { return timestamp_of(status.st_mtim); }

transfer::Stamp stamp_of(const Stat& status) {
  return {status.st_ino, static_cast<std::uint64_t>(status.st_size), mtime_of(status),
          timestamp_of(status.st_ctim)};
}

std::uint64_t device_number_of(const Stat& status) {
  return std::uint64_t{major(status.st_rdev)} << 32U | minor(status.st_rdev);
}

dev_t native_device_number(std::uint64_t number) {
  return makedev(static_cast<unsigned>(number >> 32U), static_cast<unsigned>(number));
}

wire::Identity identity_of(int directory, const char* name) {
  struct statx status {};
  if (::statx(directory, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME,
              &status) != 0) {
    return {};
  }
  wire::Identity identity{
      kernel_identity(), makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, {}};
  if ((status.stx_mask & STATX_BTIME) != 0) {
    identity.birth = {status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
  }
  return identity;
}

bool same_identity(const wire::Identity& a, const wire::Identity& b) {
  if (a.inode == 0 || a.inode != b.inode) return false;
  // Device numbers mean nothing between hosts; a birth time to the nanosecond does.
  if (!a.kernel.empty() && a.kernel == b.kernel) return a.device == b.device;
  return a.birth.nanoseconds != 0 && a.birth == b.birth;
}

Settings Settings::missing_from(const Stat& current) const {
  Settings missing = *this;
  if (uid == current.st_uid) missing.uid.reset();
  if (gid == current.st_gid) missing.gid.reset();
  const bool loses_set_id = (missing.uid || missing.gid) && (current.st_mode & kSetIdBits) != 0;
  if (mode == (current.st_mode & ALLPERMS) && !loses_set_id) missing.mode.reset();
  if (mtime && transfer::same_time(*mtime, mtime_of(current))) missing.mtime.reset();
  return missing;
}

void apply(const Settings& settings, int fd) {
  apply_with(
      settings, [&](uid_t uid, gid_t gid) { return ::fchown(fd, uid, gid); },
      [&](const timespec* times) { return ::futimens(fd, times); },
      [&](mode_t mode) { return ::fchmod(fd, mode); });
}

void apply(const Settings& settings, int directory, const char* name) {
  // "." is no link, and the C library needs /proc for a chmod that must not follow one.
  const int flags = std::string_view(name) == "." ? 0 : AT_SYMLINK_NOFOLLOW;
  apply_with(
      settings, [&](uid_t uid, gid_t gid) { return ::fchownat(directory, name, uid, gid, flags); },
      [&](const timespec* times) { return ::utimensat(directory, name, times, flags); },
      [&](mode_t mode) { return ::fchmodat(directory, name, mode, flags); });
}

Metadata::Metadata(wire::CopyOptions options)
    : options_(options),
      root_(::geteuid() == 0),
      own_groups_(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0))) {
  if (::getgroups(static_cast<int>(own_groups_.size()), own_groups_.data()) < 0)
    own_groups_.clear();
  own_groups_.push_back(::getegid());
}

template <class Key, class Value>
Value Metadata::remembered(std::unordered_map<Key, Value>& cache, const Key& key,
                           Value (*look_up)(const Key&)) {
  constexpr std::size_t kMostRemembered = 16384;
  std::unique_lock lock(mutex_);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  lock.unlock();  // the look-up may ask a directory server
  Value value = look_up(key);
  lock.lock();
  if (cache.size() >= kMostRemembered) cache.clear();
  cache.emplace(key, value);
  return value;
}

wire::Attributes Metadata::describe(const Stat& status) {
  wire::Attributes attributes{status.st_mode & ALLPERMS, mtime_of(status), status.st_uid,
                              status.st_gid};
  if (options_.numeric_ids) return attributes;
  // As in rsync, 0 is root on every host, whatever it is called.
  if (options_.owner && attributes.uid != 0) {
    attributes.user = remembered(user_names_, attributes.uid, user_name);
  }
  if (options_.group && attributes.gid != 0) {
    attributes.group = remembered(group_names_, attributes.gid, group_name);
  }
  return attributes;
}

Settings Metadata::settings_for(const wire::Attributes& attributes, wire::Kind kind) {
  const auto local_id = [&](auto& cache, const std::string& name, auto look_up) {
    return name.empty() || options_.numeric_ids ? Id() : remembered(cache, name, look_up);
  };
  Settings settings;
  if (options_.owner && root_) {
    settings.uid = local_id(uids_, attributes.user, user_id).value_or(attributes.uid);
  }
  if (options_.group) {
    const gid_t gid = local_id(gids_, attributes.group, group_id).value_or(attributes.gid);
    if (root_ || std::count(own_groups_.begin(), own_groups_.end(), gid) > 0) settings.gid = gid;
  }
  if (options_.perms && kind != wire::Kind::link) settings.mode = attributes.mode;
  if (options_.times) settings.mtime = attributes.mtime;
  return settings;
}

std::string home_directory(const std::string& user) {
  if (!user.empty()) return account_field<std::string>(::getpwnam_r, user.c_str(), &passwd::pw_dir);
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') return home;
  return account_field<std::string>(::getpwuid_r, ::geteuid(), &passwd::pw_dir);
}

}  // namespace rdcp::fs
