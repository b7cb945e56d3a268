// RDCP_SEED=N replays one seed, and RDCP_SEEDS=N runs that many.
#include <gtest/gtest.h>

#include "world.hpp"

namespace rdcp::sim {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

// Empty if every promise held.
std::string failure_of(World& world) {
  try {
    world.run();
    return {};
  } catch (const Violation& violation) {
    return violation.what();
  } catch (const Error& error) {
    return error.message();
  }
}

TEST(Simulation, ThePromisesHoldInAnyOrderOfEvents) {
  const std::uint64_t first = setting("RDCP_SEED", 0);
  const std::uint64_t count = first != 0 ? 1 : setting("RDCP_SEEDS", 500);
  std::size_t damaged = 0;
  std::size_t rewrites = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    World world(seed, World::Bug::none);
    ASSERT_EQ(failure_of(world), "") << "replay it with RDCP_SEED=" << seed;
    damaged += world.damaged_chunks;
    rewrites += world.rewrites;
  }
  EXPECT_GE(std::min(damaged, rewrites), count / 4) << "the faults are not happening";
}

TEST(Simulation, CatchesPlantedBugs) {
  for (const World::Bug bug :
       {World::Bug::ignores_damage, World::Bug::ignores_change, World::Bug::ignores_difference}) {
    std::string failure;
    for (std::uint64_t seed = 0; seed < 500 && failure.empty(); ++seed) {
      World world(seed, bug);
      failure = failure_of(world);
    }
    EXPECT_NE(failure, "");
  }
}

}  // namespace
}  // namespace rdcp::sim
