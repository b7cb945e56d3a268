#include "rdcp/session/topology.hpp"

#include "support/testing.hpp"

namespace rdcp::testing {
namespace {

using session::EndId;
using session::GroupId;

// Stands in for the Coordinator, and notes what a Topology has it do.
struct Recorder final : session::Topology::Actions {
  void send(EndId end, wire::Frame frame) override { sent.emplace_back(end, std::move(frame)); }
  void connect(wire::Edge edge, EndId from, EndId to, std::uint32_t /*tree*/) override {
    edges[edge] = {from.group, to.group};
  }
  void disconnect(wire::Edge edge) override { edges.erase(edge); }
  void complete(GroupId /*group*/, const std::optional<Error>& /*shortfall*/) override {}
  void stop(GroupId /*group*/) override {}
  void fail(EndId end, session::Failure failure) override {
    failed[end.group] = failure.error.message();
  }
  void report(Error problem) override { reported.push_back(problem.message()); }
  void fail_job(Error /*error*/) override { FAIL(); }

  std::vector<std::pair<EndId, wire::Frame>> sent;
  std::map<wire::Edge, std::pair<GroupId, GroupId>> edges;
  std::map<GroupId, std::string> failed;
  std::vector<std::string> reported;
};

TEST(GatherTopology, TheLastHostsTakeOverTheRateOfThoseThatAreDone) {
  const session::JobSpec spec{.source = {.hosts = std::vector<std::string>(10, "node")},
                              .lanes = {.bytes_per_second = 800}};
  Recorder recorder;
  const auto gather = session::make_gather(spec, recorder);
  wire::Job job;
  gather->adapt_job({0, true}, job);
  EXPECT_EQ(job.lanes.bytes_per_second, 100U);

  gather->retired(0);
  gather->retired(1);
  EXPECT_TRUE(recorder.sent.empty());
  for (GroupId group = 2; group < 8; ++group) gather->retired(group);
  EXPECT_EQ(recorder.sent.back().first, (EndId{9, true}));
  EXPECT_EQ(wire::decode<wire::Rate>(recorder.sent.back().second).bytes_per_second, 400U);
}

// Returns the movers that are given up if the first `stalled` of four stall for that long.
std::map<GroupId, std::string> given_up_after(int seconds, GroupId stalled) {
  const session::JobSpec spec{.movers = {.source = {.hosts = {"n1", "n2", "n3", "n4"}}},
                              .copy = {.movers = 4}};
  Recorder recorder;
  const auto movers = session::make_movers(spec, recorder, std::pmr::get_default_resource());
  for (GroupId group = 0; group < 4; ++group) movers->joined(group, {});
  for (int second = 1; second <= seconds; ++second) {
    for (GroupId group = 0; group < 4; ++group) {
      movers->hear({group, true}, {.waiting = true});
      movers->hear({group, false}, {.busy_with = group < stalled ? "file" : "", .waiting = true});
    }
    movers->tick(Time(std::chrono::seconds(second)), false);
  }
  EXPECT_EQ(recorder.reported,
            std::vector<std::string>(stalled > 2,
                                     "waiting for n[1-3]: no progress for 60 s on \"file\""));
  return recorder.failed;
}

TEST(MoversTopology, AStalledMoverIsGivenUpUnlessMostAreStalled) {
  EXPECT_TRUE(given_up_after(59, 1).empty());
  const std::map<GroupId, std::string> first{{0, "no progress for 60 s on \"file\""}};
  EXPECT_EQ(given_up_after(62, 1), first);
  EXPECT_TRUE(given_up_after(600, 3).empty());
}

}  // namespace
}  // namespace rdcp::testing
