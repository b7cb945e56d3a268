#include <gtest/gtest.h>

#include "farm.hpp"

namespace rdcp::sim {
namespace {

TEST(Movers, TheRulesHoldWheneverMoversDie) {
  std::uint64_t parts = 0;
  for (std::uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const std::uint32_t movers = 2 + seed % 7;
    parts += Farm({seed, movers, 4000, seed % movers, seed % 2}).run().parts;
  }
  EXPECT_GT(parts, 300U);
}

// The time is simulated, so this does not depend on the machine.
TEST(Movers, ASlowMoverTakesLessAndHoldsNobodyUp) {
  const Farm::Result result = Farm({.movers = 4, .files = 40'000, .slow_movers = 1}).run();
  EXPECT_GT(result.perfect_seconds / result.seconds, 0.9);
}

}  // namespace
}  // namespace rdcp::sim
