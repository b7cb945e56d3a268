#include "rdcp/transfer/lane_log.hpp"

namespace rdcp::transfer {

void LaneLog::add(std::span<const wire::Extent> extents) {
  for (const wire::Extent& extent : extents) entries_.push_back({chunks_, extent});
  ++chunks_;
}

void LaneLog::taken(std::uint64_t chunks) {
  if (chunks > chunks_) throw protocol_error("it took chunks that were never sent");
  while (!entries_.empty() && entries_.front().chunk < chunks) entries_.pop_front();
}

std::vector<wire::Extent> LaneLog::untaken() const {
  std::vector<wire::Extent> extents;
  extents.reserve(entries_.size());
  for (const Entry& entry : entries_) extents.push_back(entry.extent);
  return extents;
}

}  // namespace rdcp::transfer
