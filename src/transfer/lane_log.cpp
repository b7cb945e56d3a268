#include "rdcp/transfer/lane_log.hpp"

#include <algorithm>

namespace rdcp::transfer {

void LaneLog::add(std::span<const wire::Extent> extents) {
  for (const wire::Extent& extent : extents) entries_.push_back({chunks_, extent});
  ++chunks_;
}

void LaneLog::taken(std::uint64_t chunks) {
  if (chunks > chunks_) throw protocol_error("it took chunks that were never sent");
  const auto is_taken = [&](const Entry& entry) { return entry.chunk < chunks; };
  entries_.erase(entries_.begin(), std::ranges::partition_point(entries_, is_taken));
}

std::vector<wire::Extent> LaneLog::untaken() const {
  std::vector<wire::Extent> extents;
  extents.reserve(entries_.size());
  for (const Entry& entry : entries_) extents.push_back(entry.extent);
  return extents;
}

}  // namespace rdcp::transfer
