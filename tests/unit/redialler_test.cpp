#include "rdcp/net/redialler.hpp"

#include <gtest/gtest.h>

namespace rdcp::testing {
namespace {

using namespace std::chrono_literals;
using wire::Transport;

TEST(Redialler, LeavesWholeLanesAlone) {
  net::Redialler redialler;
  redialler.lanes_started({Transport::tcp, 1}, std::nullopt, Time());
  EXPECT_FALSE(redialler.probe(Time(24h)));
}

TEST(Redialler, ProbesAtOnceForRdmaThatWasSlowToAnswer) {
  net::Redialler redialler;
  redialler.lanes_started({Transport::tcp, 1}, Transport::rdma, Time());
  EXPECT_EQ(redialler.probe(Time()).value_or(wire::Renegotiate{}).worst, Transport::rdma);
  EXPECT_TRUE(redialler.is_better({Transport::rdma, 1}, 1, Time()));
}

TEST(Redialler, LooksForADeadRailForEverButSeldom) {
  net::Redialler redialler;
  redialler.lanes_started({Transport::rdma, 2}, std::nullopt, Time());
  redialler.lanes_started({Transport::rdma, 1}, std::nullopt, Time());
  int probes = 0;
  for (Time now; now < Time(1h); now += 1s) {
    if (!redialler.probe(now)) continue;
    ++probes;
    EXPECT_FALSE(redialler.is_better({Transport::rdma, 1}, 1, now));
  }
  EXPECT_NEAR(probes, 60, 5);
  EXPECT_TRUE(redialler.is_better({Transport::rdma, 2}, 1, Time(1h)));
}

TEST(Redialler, ReturnsWithinSecondsFromAFlapEachHourForThreeDays) {
  net::Redialler redialler;
  redialler.lanes_started({Transport::rdma, 1}, std::nullopt, Time());
  for (Time flap(1h); flap < Time(72h); flap += 1h) {
    redialler.lane_lost(flap);
    redialler.lanes_started({Transport::tcp, 1}, std::nullopt, flap);
    Time now = flap;
    for (; now < flap + 1min; now += 1s) {
      const std::uint32_t answering = now >= flap + 5s ? 1 : 0;
      if (redialler.probe(now) && redialler.is_better({Transport::rdma, answering}, 1, now)) break;
    }
    EXPECT_LE(now, flap + 10s);
    redialler.lanes_started({Transport::rdma, 1}, std::nullopt, now);
    EXPECT_FALSE(redialler.probe(now + 10min));
  }
}

}  // namespace
}  // namespace rdcp::testing
