#include "block_source.hpp"

#include <algorithm>

namespace rdcp::engine {

void BlockSource::follow(const wire::LanePlan& plan) {
  const std::lock_guard lock(mutex_);
  plan_ = plan;
}

void BlockSource::add(std::shared_ptr<fs::Reader::Pack> pack) {
  const std::lock_guard lock(mutex_);
  packs_.push_back(std::move(pack));
  wake();
}

void BlockSource::add(std::shared_ptr<OpenRange> stream) {
  const std::lock_guard lock(mutex_);
  const Range range = stream->want.range;
  streams_.push_back({nullptr, std::move(stream), range});
  wake();
}

void BlockSource::set_filling(bool on) {
  const std::lock_guard lock(mutex_);
  filling_ = on;
  wake();
}

void BlockSource::wake() {
  for (const Doorbell* bell : waiting_) bell->ring();
  waiting_.clear();
}

void BlockSource::forget(const Doorbell& bell) {
  const std::lock_guard lock(mutex_);
  std::erase(waiting_, &bell);
}

std::optional<Work> BlockSource::take(bool runs_too, const Doorbell& bell) {
  // A run is long enough for read-ahead to start, and short enough for lanes to finish together.
  constexpr std::uint64_t kRunBytes = 16 * kMiB;

  const std::lock_guard lock(mutex_);
  if (filling_ && runs_too) return Work{};
  if (!packs_.empty()) {
    Work work{std::move(packs_.front())};
    packs_.pop_front();
    return work;
  }
  if (!runs_too || streams_.empty()) {
    if (std::ranges::count(waiting_, &bell) == 0) waiting_.push_back(&bell);
    return std::nullopt;
  }

  Work& rest = streams_.front();
  const std::uint64_t longest =
      plan_.window_bytes != 0 ? plan_.window_bytes : round_down(kRunBytes, plan_.chunk_bytes);
  const std::uint64_t share =
      round_up(rest.stream->want.range.length / plan_.lanes + 1, plan_.chunk_bytes);
  Work work{nullptr, rest.stream, {rest.run.offset, std::min({rest.run.length, longest, share})}};
  rest.run = {work.run.end(), rest.run.length - work.run.length};
  if (rest.run.length == 0 || rest.stream->read_error != 0) streams_.pop_front();
  return work;
}

}  // namespace rdcp::engine
