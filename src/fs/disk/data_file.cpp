#include "rdcp/fs/data_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "rdcp/fs/partial_file.hpp"

namespace rdcp::fs {
namespace {

// A smaller file would be finished before its queue of requests had filled.
constexpr std::uint64_t kMinDirectBytes = 8 * kMiB;

// O_DIRECT helps on local file systems that write in place. On network and copy-on-write ones it is
// as often slower as faster, so there only --direct=always uses it.
bool direct_pays(std::int64_t type) { return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC; }

void write_back(int fd, Range range, unsigned flags) {
  if (::sync_file_range(fd, static_cast<off_t>(range.offset), static_cast<off_t>(range.length),
                        flags) != 0 &&
      !is_unsupported(errno)) {
    throw system_error(Status::storage, "cannot write");
  }
}

}  // namespace

bool is_unsupported(int error_number) {
  // A seccomp filter that does not know the call answers EPERM.
  constexpr std::array kAnswers{EINVAL, ENOTSUP, ENOSYS, ESPIPE, ENODEV, EPERM};
  return std::ranges::count(kAnswers, error_number) > 0;
}

void start_write_back(int fd, Range range) { write_back(fd, range, SYNC_FILE_RANGE_WRITE); }
void await_write_back(int fd, Range range) { write_back(fd, range, SYNC_FILE_RANGE_WAIT_BEFORE); }

bool DirectPolicy::suits(const Stat& file, std::uint64_t size, std::int64_t file_system_type) {
  if (when_ == wire::When::never || !S_ISREG(file.st_mode)) return false;
  if (!forced() && (size < kMinDirectBytes || !direct_pays(file_system_type))) return false;
  const std::lock_guard lock(mutex_);
  return !refusing_.contains(file.st_dev);
}

void DirectPolicy::refused(dev_t device, const std::string& path, int error_number) {
  const std::lock_guard lock(mutex_);
  if (!refusing_.insert(device).second) return;
  notify_(Error(Status::ok, "using the page cache, as O_DIRECT was refused for")
              .on(path)
              .because(error_number));
}

DataFile::DataFile(int fd, std::uint64_t size, int directory, const char* name, int access,
                   std::string path, DirectPolicy& policy)
    : fd_(fd), path_(std::move(path)), policy_(policy) {
  Stat status{};
  struct statfs file_system {};
  if (::fstat(fd, &status) != 0 || ::fstatfs(fd, &file_system) != 0) return;
  device_ = status.st_dev;
  tmpfs_ = S_ISREG(status.st_mode) && file_system.f_type == TMPFS_MAGIC;
  has_holes_ = static_cast<std::uint64_t>(status.st_blocks) * 512 < size;
  if (!policy.suits(status, size, file_system.f_type)) return;

  direct_ = Fd(::openat(directory, name, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  Stat again{};
  if (!direct_ || ::fstat(direct_.get(), &again) != 0 || !same_inode(again, status)) return;
  direct_works_ = ::fcntl(direct_.get(), F_SETFL, O_DIRECT) == 0;
  if (!direct_works_) policy.refused(device_, path_, errno);
}

bool DataFile::in_memory(Range range) const {
  if (tmpfs_) return true;
  // mincore() would do, but it claims that all is cached when asked about another user's file.
  for (const std::uint64_t part : {range.length - 1, range.length / 2, std::uint64_t{0}}) {
    char byte = 0;
    const iovec into{&byte, 1};
    const auto offset = static_cast<off_t>(range.offset + part);
    if (::preadv2(fd_, &into, 1, offset, RWF_NOWAIT) != 1) return false;
  }
  return true;
}

DataFile::Stretch DataFile::stretch_at(Range range) {
  if (!has_holes_) return {range.length, false};
  std::unique_lock lock(mutex_);
  Range data = known_data_;
  lock.unlock();
  if (range.offset < data.offset || range.offset >= data.end()) {
    const off_t start = ::lseek(fd_, static_cast<off_t>(range.offset), SEEK_DATA);
    if (start < 0) return {range.length, errno == ENXIO};
    const std::uint64_t gap =
        round_down(static_cast<std::uint64_t>(start) - range.offset, kBlockBytes);
    if (gap > 0) return {std::min(gap, range.length), true};
    const off_t end = ::lseek(fd_, start, SEEK_HOLE);
    if (end <= start) return {range.length, false};
    data = {range.offset, round_up(static_cast<std::uint64_t>(end) - range.offset, kBlockBytes)};
    lock.lock();
    known_data_ = data;
  }
  return {std::min(range.length, data.end() - range.offset), false};
}

int DataFile::fd_for(Range range, bool cached) const {
  const bool aligned = range.offset % kBlockBytes == 0 && range.length % kBlockBytes == 0;
  return direct_works_ && aligned && (!cached || policy_.forced()) ? direct_.get() : fd_;
}

bool DataFile::give_up_direct(int fd, int error_number) {
  if (fd == fd_ || error_number != EINVAL) return false;
  direct_works_ = false;
  policy_.refused(device_, path_, error_number);
  return true;
}

void WriteBack::wrote(const std::shared_ptr<DataFile>& file, Range range) {
  if (file->on_tmpfs()) return;
  Written& oldest = recent_.at(next_++ % recent_.size());
  try {
    start_write_back(file->buffered_fd(), range);
    if (oldest.file.lock() == file) await_write_back(file->buffered_fd(), oldest.range);
  } catch (Error& error) {
    throw unless_fatal(std::move(error), file->path());
  }
  oldest = {file, range};
}

}  // namespace rdcp::fs
