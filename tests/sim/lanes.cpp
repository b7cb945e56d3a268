#include "lanes.hpp"

namespace rdcp::sim {

using Holds = wire::ChunkHeader::Holds;

// The sender goes on using a dead lane until it is told.
World::Lanes::Lane& World::Lanes::pick() {
  std::vector<Lane*> usable;
  for (Lane& lane : lanes_) {
    if (!lane.retired) usable.push_back(&lane);
  }
  for (auto more = usable.empty() ? 1 + world_.below(3) : 0; more > 0; --more) {
    usable.push_back(&lanes_.emplace_back());
  }
  return *usable[world_.below(usable.size())];
}

void World::Lanes::send(const wire::ChunkHeader& header, const std::string& payload) {
  // Three damaged chunks are tolerated of any file.
  const bool intact = world_.seen.damaged_chunks >= 3 || !world_.fault(20);
  world_.seen.damaged_chunks += intact ? 0 : 1;
  Chunk chunk{header, intact ? payload : std::string(payload.size(), '!'),
              intact || world_.bug == Bug::ignores_damage};
  Lane& lane = pick();
  if (header.holds == Holds::pack || world_.below(2) == 0) return post(lane, chunk, true);
  for (const Holds holds : {Holds::window_open, Holds::window_part, Holds::window_close}) {
    chunk.header.holds = holds;
    post(lane, chunk, holds == Holds::window_open);
  }
}

void World::Lanes::post(Lane& lane, const Chunk& chunk, bool logged) {
  lane.log.add(logged ? std::span(chunk.header.extents) : std::span<const wire::Extent>());
  lane.in_flight.push_back(chunk);
  world_.later([this, &lane] { deliver(lane); });
}

void World::Lanes::deliver(Lane& lane) {
  if (lane.dead) return;
  if (world_.fault(25)) {
    lane.dead = true;
    ++world_.seen.lost_lanes;
    return world_.later([this, &lane] { wind_down(lane); });
  }
  const Chunk chunk = lane.in_flight.front();
  lane.in_flight.pop_front();
  DestinationEnd& end = *world_.receiving_;
  if (chunk.header.holds == Holds::window_open) {
    lane.window = end.expose(chunk.header.extents.front());
    lane.window_position = lane.received;
  } else if (chunk.header.holds == Holds::window_part) {
    if (lane.window) end.write_through(*lane.window, chunk.payload);
  } else if (chunk.header.holds == Holds::window_close) {
    if (lane.window) end.close(*std::exchange(lane.window, nullptr), chunk.intact);
  } else {
    end.arrive(chunk.header, chunk.payload, chunk.intact, lane.writes);
  }
  ++lane.received;
  world_.later([&lane, count = taken(lane)] { lane.log.taken(count); });
}

std::uint64_t World::Lanes::taken(const Lane& lane) const {
  const bool open = lane.window && world_.bug != Bug::counts_an_open_window;
  return open ? lane.window_position : lane.received;
}

void World::Lanes::wind_down(Lane& lane) {
  if (lane.writes > 0) return world_.later([this, &lane] { wind_down(lane); });
  const std::uint64_t count = taken(lane);
  if (const std::shared_ptr<Window> window = std::exchange(lane.window, nullptr)) {
    window->registered = world_.bug == Bug::writes_after_retiring;
    window->partial->claims.release(window->range);
    --window->partial->writes;
    // What was on its way may land at any time, for as long as the window is registered.
    world_.much_later([this, window] {
      world_.receiving_->write_through(*window, std::string(window->range.length, '!'));
    });
  }
  world_.later([this, &lane, count] {
    lane.retired = true;
    lane.log.taken(count);
    if (world_.bug == Bug::forgets_what_was_lost) return;
    world_.to_receiver.push_back(wire::encode(wire::Lost{lane.log.untaken()}));
  });
}

}  // namespace rdcp::sim
