#include "targets.hpp"

#include <fcntl.h>

namespace rdcp::engine {

Target::Target(std::unique_ptr<fs::PartialFile> partial, fs::DirectPolicy& direct)
    : partial_(std::move(partial)), reserved_(partial_->reserve()), claims_(file().entry.size) {
  data_.emplace(partial_->fd(), file().entry.size, partial_->directory(),
                partial_->hidden_name().c_str(), O_WRONLY, partial_->path(), direct);
}

bool Target::claim(Range range) {
  const std::lock_guard lock(mutex_);
  return claims_.claim(range);
}

bool Target::settle(Range claimed, std::span<const Range> stored) {
  const std::lock_guard lock(mutex_);
  if (stored.size() == 1 && stored.front() == claimed) return claims_.store(claimed);
  claims_.release(claimed);
  bool full = false;
  for (const Range& range : stored) {
    if (claims_.claim(range)) full = claims_.store(range);
  }
  return full;
}

void Target::commit() {
  if (const int error = data_->close_direct(); error != 0) {
    throw Error(Status::storage, "cannot write").because(error);
  }
  // It was preallocated and written out of order, so without a sync a power cut could leave the
  // right size and time over missing data.
  partial_->commit(true);
}

void Targets::add(std::shared_ptr<Target> target) {
  const std::lock_guard lock(mutex_);
  const wire::Number number = target->file().number;
  targets_[number] = std::move(target);
}

std::shared_ptr<Target> Targets::remove(wire::Number file) {
  const std::lock_guard lock(mutex_);
  auto node = targets_.extract(file);
  RDCP_ASSERT(!node.empty());
  return std::move(node.mapped());
}

std::shared_ptr<Target> Targets::find(const wire::Extent& extent) {
  const std::lock_guard lock(mutex_);
  const auto found = targets_.find(extent.file);
  if (found == targets_.end() || found->second->file().attempt != extent.attempt) return nullptr;
  return found->second;
}

}  // namespace rdcp::engine
