// Between `struct stat` and the protocol's attributes, in both directions.
#pragma once

#include <sys/stat.h>

#include <mutex>
#include <unordered_map>

#include "rdcp/transfer/source.hpp"
#include "rdcp/wire/options.hpp"

namespace rdcp::fs {

using Stat = struct stat;

wire::Kind kind_of(const Stat& status);
mode_t type_bits_of(wire::Kind kind);
wire::Timestamp mtime_of(const Stat& status);
transfer::Stamp stamp_of(const Stat& status);
std::uint64_t device_number_of(const Stat& status);
dev_t native_device_number(std::uint64_t number);

// Of `name` in `directory`, or of the directory itself if the name is empty.
wire::Identity identity_of(int directory, const char* name);
bool same_identity(const wire::Identity& a, const wire::Identity& b);

// The attributes that something at the destination should be given. An empty one is left alone.
struct Settings {
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<mode_t> mode;
  std::optional<wire::Timestamp> mtime;

  // Only those that `current` does not have already.
  Settings missing_from(const Stat& current) const;
  bool empty() const { return !uid && !gid && !mode && !mtime; }
};

// These throw an Error without a path. With a name, no link is followed.
void apply(const Settings& settings, int fd);
void apply(const Settings& settings, int directory, const char* name);

// Translates attributes under the user's options. Owners go by name, as in rsync, since two hosts
// may number them differently. Any thread may call it.
class Metadata : Pinned {
 public:
  explicit Metadata(wire::CopyOptions options);

  wire::Attributes describe(const Stat& status);
  Settings settings_for(const wire::Attributes& attributes, wire::Kind kind);

  const wire::CopyOptions& options() const { return options_; }
  bool is_root() const { return root_; }

 private:
  template <class Key, class Value>
  Value remembered(std::unordered_map<Key, Value>& cache, const Key& key,
                   Value (*look_up)(const Key&));

  wire::CopyOptions options_;
  bool root_;
  std::vector<gid_t> own_groups_;

  std::mutex mutex_;
  std::unordered_map<std::uint32_t, std::string> user_names_;
  std::unordered_map<std::uint32_t, std::string> group_names_;
  std::unordered_map<std::string, std::optional<std::uint32_t>> uids_;
  std::unordered_map<std::string, std::optional<std::uint32_t>> gids_;
};

// Empty if there is no such user. With no name, this user's own.
std::string home_directory(const std::string& user);

}  // namespace rdcp::fs
