#include "rdcp/fs/file_system.hpp"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "rdcp/base/error.hpp"

namespace rdcp::fs {

FileSystem file_system_of(int fd) {
  // ZFS and Lustre are not part of Linux, so <linux/magic.h> lacks their numbers.
  constexpr std::uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr std::uint32_t kLustreMagic = 0x0bd00bd0;
  struct statfs status {};
  if (::fstatfs(fd, &status) != 0) throw system_error(Status::partial, "cannot examine");
  const auto type = static_cast<std::uint32_t>(status.f_type);
  const bool btrfs = type == BTRFS_SUPER_MAGIC;
  const bool xfs = type == XFS_SUPER_MAGIC;
  const bool zfs = type == kZfsMagic;
  const bool journalled = type == EXT4_SUPER_MAGIC || xfs || btrfs;
  const std::uint64_t blocks = ::geteuid() == 0 ? status.f_bfree : status.f_bavail;
  return {.local = journalled || zfs || type == TMPFS_MAGIC,
          .syncs_whole = journalled,
          .syncs_directories = type != kLustreMagic,
          .may_share_blocks = xfs || btrfs || zfs,
          .may_compress = btrfs || zfs,
          .read_only = (status.f_flags & ST_RDONLY) != 0,
          .free_bytes = status.f_blocks == 0
                            ? UINT64_MAX
                            : blocks * static_cast<std::uint64_t>(status.f_frsize)};
}

}  // namespace rdcp::fs
