#include "rdcp/transfer/movers/assignments.hpp"
#include "session/topologies/movers/shared_tree.hpp"
#include "session/topologies/movers/views.hpp"
#include "support/testing.hpp"

namespace rdcp::testing {
namespace {

using EntryFate = wire::EntryReport::Fate;

struct AssignmentLog final : transfer::Assignments::Actions {
  void report_entry(wire::EntryReport report) override { entries.push_back(std::move(report)); }
  void report_assignment(wire::AssignmentReport /*report*/) override { ++over; }
  void offer(wire::SplitOffer /*file*/) override { FAIL(); }

  std::vector<wire::EntryReport> entries;
  int over = 0;
};

TEST(Assignments, OneIsOverOnlyOnceItsDirectoryIsReadyAndReportsEvenARepeatedName) {
  AssignmentLog log;
  const wire::CopyOptions options;
  transfer::Assignments assignments(log, options);
  assignments.open({.serial = 1, .names = {{"twice"}, {"twice"}}}, {});
  assignments.page_arrived({.directory = 1, .last = true});
  assignments.flush();
  EXPECT_EQ(log.over, 0);
  assignments.count_settled(1);
  assignments.flush();
  EXPECT_EQ(log.over, 1);
  EXPECT_EQ(log.entries.size(), 2U);
}

TEST(SharedTree, ANameThatALostMoverFoundAbsentIsExaminedAgainBeforeThePurge) {
  const wire::CopyOptions options{.deletion = wire::Deletion::during};
  session::SharedTree tree({options, false, std::pmr::get_default_resource(), [](const Error&) {}},
                           {});
  tree.listed(std::get<session::ListWork>(tree.take_walk()),
              {.names = {{"unreadable"}}, .whole = true}, 0);
  auto work = std::get<session::CopyWork>(tree.take_walk());
  tree.hear(work.items.front(), {.fate = EntryFate::absent}, 1);
  tree.lost(std::move(work), 1);
  EXPECT_FALSE(tree.take_urgent());
  EXPECT_EQ(std::get<session::CopyWork>(tree.take_walk()).items.front().name.text, "unreadable");
}

TEST(Views, ALateMoverMaySeeMoreOfTheDestinationButNotAnotherDirectory) {
  const auto at = [](std::uint64_t inode, std::uint32_t missing) {
    return session::Views{
        .destination = {.operands = {{.identity = {.inode = inode}, .missing = missing}}}};
  };
  EXPECT_FALSE(objection_to(at(7, 1), at(7, 1), false));
  EXPECT_FALSE(objection_to(at(8, 0), at(7, 1), false));
  EXPECT_TRUE(objection_to(at(8, 0), at(7, 1), true));
  EXPECT_TRUE(objection_to(at(8, 1), at(7, 1), false));
}

TEST(Views, TwoFileSystemsWithTheSameInodeNumbersDifferByTheirTimes) {
  const auto changed = [](std::int64_t seconds) {
    return session::Views{
        {.operands = {{.identity = {.inode = 2}, .ctime = {seconds}}}, .seconds = 10'000}};
  };
  EXPECT_TRUE(objection_to(changed(5), changed(6), true));
  EXPECT_FALSE(objection_to(changed(5), changed(5), true));
  EXPECT_FALSE(objection_to(changed(9'999), changed(5), true));
}

}  // namespace
}  // namespace rdcp::testing
