#pragma once

#include "rdcp/transfer/lane_log.hpp"
#include "world.hpp"

namespace rdcp::sim {

// The links between the ends. Each keeps its order, and may die with chunks on it, to be retired as
// the engine does it. When all are gone there are new ones.
class World::Lanes : NonCopyable {
 public:
  explicit Lanes(World& world) : world_(world) {}

  void send(const wire::ChunkHeader& header, const std::string& payload);

 private:
  struct Chunk {
    wire::ChunkHeader header;
    std::string payload;
    bool intact = true;
  };

  struct Lane {
    transfer::LaneLog log;
    std::deque<Chunk> in_flight;
    bool dead = false;
    bool retired = false;  // as the sender knows
    std::uint64_t received = 0;
    int writes = 0;
    std::shared_ptr<Window> window;  // while one is open
    std::uint64_t window_position = 0;
  };

  Lane& pick();
  void post(Lane& lane, const Chunk& chunk, bool logged);
  void deliver(Lane& lane);
  std::uint64_t taken(const Lane& lane) const;
  void wind_down(Lane& lane);

  World& world_;
  std::deque<Lane> lanes_;
};

}  // namespace rdcp::sim
