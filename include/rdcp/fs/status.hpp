// Asks the file system about a name. An answer that it could not give is an error, and never
// "absent".
#pragma once

#include <sys/stat.h>

#include <optional>

#include "rdcp/transfer/source.hpp"

namespace rdcp::fs {

using Stat = struct stat;

// True if the errno says that a name leads to nothing that this user may reach. Any other errno is
// a failure of the file system, and says nothing about the name.
bool leads_nowhere(int error_number);

inline bool is_failure(const Error& error) {
  return error.number != 0 && !leads_nowhere(error.number);
}
// True if the errno says that this file can have no name there, as on another file system, past the
// limit on links, or on a file system that has no hard links.
bool refuses_hard_link(int error_number);

// Like fstatat, but NFS asks its server, where it would answer from a cache that may be a minute
// old. An empty name stands for the descriptor itself. False, with errno set, if it fails.
bool fresh_stat(int directory, const char* name, Stat& status, bool follow);

// These throw an Error without a path.
// The fresh status, or nothing if there is no such name.
std::optional<Stat> look_up(int directory, const char* name, bool follow = false);
// The fresh status of something that must be there.
Stat status_of(int directory, const char* name = "", bool follow = false);
// For a file that only this process writes to, of which the cache knows all.
Stat cached_status_of(int fd);

inline bool same_inode(const Stat& a, const Stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

wire::Kind kind_of(const Stat& status);
mode_t type_bits_of(wire::Kind kind);
wire::Timestamp mtime_of(const Stat& status);
transfer::Stamp stamp_of(const Stat& status);
std::uint64_t device_number_of(const Stat& status);
dev_t native_device_number(std::uint64_t number);

// Of the file or directory that `status` describes, which lies on the file system of `fd`. Throws
// an Error without a path.
wire::Identity identity_of(int fd, const Stat& status);

enum class Sameness : std::uint8_t { different, possible, certain };
Sameness compare(const wire::Identity& a, const wire::Identity& b);

}  // namespace rdcp::fs
