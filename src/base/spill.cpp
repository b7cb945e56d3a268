#include "rdcp/base/spill.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace rdcp {
namespace {

// The largest page that Linux has by default, and the least that is worth a mapping.
constexpr std::size_t kMappingUnit = 64 * kKiB;

}  // namespace

Fd open_spill_file() {
  const char* directory = std::getenv("TMPDIR");
  std::string path = directory != nullptr && *directory != '\0' ? directory : "/var/tmp";
  path += "/rdcp-XXXXXX";
  Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (file) (void)::unlink(path.c_str());
  return file;
}

void* Spill::do_allocate(std::size_t bytes, std::size_t alignment) {
  const std::lock_guard lock(mutex_);
  if (heap_bytes_ + bytes > budget_bytes_ && bytes >= kMappingUnit && !given_up_) {
    if (void* block = map(round_up(bytes, kMappingUnit))) return block;
    given_up_ = true;
    notify_(system_error(Status::ok, "keeping large tables in memory, for want of a temporary file")
                .hint("set TMPDIR to a directory with room"));
  }
  void* block = std::pmr::new_delete_resource()->allocate(bytes, alignment);
  heap_bytes_ += bytes;
  return block;
}

// The space is reserved first, because touching a page that a full disk cannot hold raises SIGBUS.
void* Spill::map(std::size_t bytes) {
  if (file_ < 0) {
    own_file_ = open_spill_file();
    file_ = own_file_.get();
  }
  const auto offset = static_cast<off_t>(file_bytes_);
  if (file_ < 0) return nullptr;
  errno = ::posix_fallocate(file_, offset, static_cast<off_t>(bytes));
  if (errno != 0) return nullptr;
  void* block = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, offset);
  if (block == MAP_FAILED) return nullptr;
  (void)::madvise(block, bytes, MADV_RANDOM);
  mapped_[block] = {file_bytes_, bytes};
  file_bytes_ += bytes;
  return block;
}

void Spill::do_deallocate(void* block, std::size_t bytes, std::size_t alignment) {
  const std::lock_guard lock(mutex_);
  const auto mapped = mapped_.extract(block);
  if (!mapped) {
    heap_bytes_ -= bytes;
    return std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
  }
  const Range range = mapped.mapped();
  (void)::munmap(block, range.length);
  (void)::fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    static_cast<off_t>(range.offset), static_cast<off_t>(range.length));
}

void Spill::trim() {
  const std::lock_guard lock(mutex_);
  for (const auto& [block, range] : mapped_) (void)::madvise(block, range.length, MADV_DONTNEED);
}

}  // namespace rdcp
