// What rdcp may count on, for each type of file system.
#pragma once

#include <cstdint>

namespace rdcp::fs {

struct FileSystem {
  // No other host has these files, except through a network file system of its own.
  bool local = false;
  // One syncfs makes all of it durable. Lustre and FUSE answer that call without asking their
  // servers to commit.
  bool syncs_whole = false;
  // An fsync of a directory commits its names. Recent Lustre clients send only that of a regular
  // file to the metadata server (ll_fsync).
  bool syncs_directories = true;
  bool may_share_blocks = false;  // between a file and its copy
  bool may_compress = false;
  std::uint64_t free_bytes = 0;  // for this user; the largest number if it states no size
};

// Of the one that an open file or directory is on. Throws an Error without a path.
FileSystem file_system_of(int fd);

}  // namespace rdcp::fs
