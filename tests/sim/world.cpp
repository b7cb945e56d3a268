#include "world.hpp"

#include "rdcp/crypto/sha256.hpp"

namespace rdcp::sim {

World::World(std::uint64_t seed, Bug planted)
    : bug(planted), random_(seed), faulty_(seed % 4 != 0) {
  options.checksum = below(4) == 0;
  options.verify = below(4) == 0;
  options.delay_updates = below(4) == 0;
  options.remove_source_files = below(4) == 0;
  if (below(3) == 0)
    options.deletion = below(2) == 0 ? wire::Deletion::during : wire::Deletion::after;
  plant("", 0);
}

void World::plant(const std::string& directory, int depth) {
  const bool is_old = depth == 0 || destination.contains(parent_of(directory));
  if (is_old && options.deletion != wire::Deletion::none) destination[directory + "extra"] = {};
  for (std::uint64_t count = below(depth == 0 ? 12 : 6); count > 0; --count) {
    const std::string path = directory + 'n' + std::to_string(count);
    if (depth < 4 && below(4) == 0) {
      source[path] = {true, "", 1};
      if (is_old && below(2) == 0) destination[path] = {true, "", 2};
      plant(path + '/', depth + 1);
      continue;
    }
    rewrite(path);
    if (is_old && below(2) == 0) destination[path] = source[path];
    if (below(2) == 0) rewrite(path);
    for (int times = 0; times < 4 && fault(3); ++times) {
      later([this, path] { later([this, path] { later([this, path] { rewrite(path); }); }); });
    }
  }
}

void World::rewrite(const std::string& path) {
  if (removed_.contains(path)) return;
  Node& node = source[path];
  if (node.version == 0 || below(2) == 0) {
    node.content.resize(below(2) == 0 ? below(3) : kChunkBytes * (1 + below(5)) - 1 + below(3));
  }
  for (char& byte : node.content) byte = static_cast<char>('a' + below(26));
  ++node.version;
  ++rewrites;
  versions_.emplace(path, node);
}

void World::commit(const std::string& path, const Node& node) {
  const auto [first, last] = versions_.equal_range(path);
  require(std::any_of(first, last, [&](const auto& held) { return held.second == node; }),
          path + " was given content that its source never had");
  destination[path] = node;
}

void World::remove_source(const std::string& path) {
  require(destination.contains(path) && destination.at(path).content == source.at(path).content &&
              durable.contains(parent_of(path)),
          path + " was removed with no durable copy");
  removed_.insert(path);
}

wire::Digest World::digest(std::string_view content, Range range) const {
  if (!range.fits_in(content.size())) return {{}, "it is too short"};
  crypto::Sha256 hash;
  if (bug != Bug::ignores_difference)
    hash.add(as_bytes(content.substr(range.offset, range.length)));
  return {hash.finish(), {}};
}

void World::report(const Error& problem) {
  if (problem.status != Status::ok) failed_.push_back(problem.path);
}

// Lanes are many, so chunks overtake each other. One may come twice, as after a lost lane.
void World::transmit(const wire::ChunkHeader& header, const std::string& payload) {
  for (int copies = fault(10) ? 2 : 1; copies > 0; --copies) {
    // Three damaged chunks are tolerated of any file.
    const bool intact = damaged_chunks >= 3 || !fault(20);
    damaged_chunks += intact ? 0 : 1;
    later([=, this] {
      receiving_->arrive(header, intact ? payload : std::string(payload.size(), '!'),
                         intact || bug == Bug::ignores_damage);
    });
  }
}

// False once nothing more can happen.
bool World::step() {
  const auto deliver = [](std::deque<wire::Frame>& channel, auto& end) {
    end.receive(channel.front());
    channel.pop_front();
  };
  const bool idle = pending_.empty() && to_sender.empty() && to_receiver.empty();
  if (idle || below(3) == 0) sending_->sender.advance();
  if (idle || below(3) == 0) receiving_->receiver.advance();

  const std::uint64_t choice = below(4);
  if (choice == 0 && !to_receiver.empty()) deliver(to_receiver, receiving_->receiver);
  if (choice == 1 && !to_sender.empty()) deliver(to_sender, sending_->sender);
  if (choice > 1 && !pending_.empty()) {
    std::swap(pending_[below(pending_.size())], pending_.back());
    const std::function<void()> event = std::move(pending_.back());
    pending_.pop_back();
    event();
    return true;
  }
  return !idle || choice < 2 || !pending_.empty() || !to_sender.empty() || !to_receiver.empty();
}

void World::run() {
  rewrites = 0;
  SourceEnd sending(*this);
  DestinationEnd receiving(*this, sending.sender);
  sending_ = &sending;
  receiving_ = &receiving;
  while (!sending.sender.finished()) require(step(), "the two ends are waiting for each other");
  require(!receiving.has_partial_files(), "a partial file was left");
  check_result();
  sending_ = nullptr;
  receiving_ = nullptr;
}

// At the final acknowledgement, everything is stored or has been reported.
void World::check_result() const {
  require(faulty_ || (failed_.empty() && destination == source), "a faultless copy differs");
  for (const auto& entry : source) {
    const std::string& path = entry.first;
    const bool reported = std::any_of(failed_.begin(), failed_.end(), [&](const auto& failure) {
      return path == failure || path.starts_with(failure + '/');
    });
    if (reported) continue;
    require(
        faulty_ || entry.second.directory || removed_.contains(path) == options.remove_source_files,
        path + " was not removed");
    require(destination.contains(path), path + " is missing, and was not reported");
    require(!entry.second.directory || destination.at(path) == entry.second,
            path + " did not get its time after its children");
  }
}

}  // namespace rdcp::sim
