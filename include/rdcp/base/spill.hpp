#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory_resource>
#include <mutex>
#include <string>

#include "rdcp/base/error.hpp"
#include "rdcp/base/fd.hpp"

namespace rdcp {

// A list that may be long enough to spill.
using Strings = std::pmr::deque<std::pmr::string>;

// Creates an unlinked file in $TMPDIR or /var/tmp. On failure it sets errno and returns no file.
Fd open_spill_file();

// Memory for the tables that grow with a tree. Past a budget it is the mapped pages of a spill
// file, which the kernel writes out and takes back as it needs to. Any thread may use it.
class Spill final : NonCopyable, std::pmr::memory_resource {
 public:
  // `file` is borrowed; with -1, one is opened when it is needed. If no file can take more,
  // `notify` is told once, and ordinary memory is used.
  Spill(std::size_t budget_bytes, int file, std::function<void(Error)> notify)
      : budget_bytes_(budget_bytes), file_(file), notify_(std::move(notify)) {}

  std::pmr::memory_resource* memory() { return &pool_; }
  // Hands the file's pages back to the page cache. They return when they are touched.
  void trim();

 private:
  // `pool_` gets its large blocks from these. Each block in the file has a mapping of its own.
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
  void* map(std::size_t bytes);

  std::size_t budget_bytes_;
  int file_;
  std::function<void(Error)> notify_;
  Fd own_file_;
  bool given_up_ = false;
  std::mutex mutex_;
  std::size_t heap_bytes_ = 0;
  std::uint64_t file_bytes_ = 0;
  std::map<void*, Range> mapped_;
  std::pmr::synchronized_pool_resource pool_{this};  // last, as it uses all the members above
};

}  // namespace rdcp
