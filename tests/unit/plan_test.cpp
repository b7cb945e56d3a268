#include "rdcp/transfer/plan.hpp"

#include "support/testing.hpp"

namespace rdcp::testing {
namespace {

using transfer::Existing;
using transfer::Question;
using Outcome = transfer::Finding::Outcome;
using Step = transfer::Plan::Step;

// A file of 10 bytes, whose copy is up to date until a test says otherwise.
struct EntryPlan : ::testing::Test {
  transfer::Plan plan() const { return transfer::plan_entry(page, item, facts, options); }
  void answer(Question question, bool value) {
    EXPECT_EQ(plan().question, question);
    facts.answers.at(static_cast<std::size_t>(question)) = value;
  }

  transfer::Examination page{transfer::make_place(nullptr, "copy")};
  transfer::Incoming item{.entry = {"file", wire::Kind::file, 10, {.mtime = {100}}}};
  Existing current{wire::Kind::file, 10, {100}};
  transfer::Facts facts{.old = current, .keeps_time = true};
  wire::CopyOptions options;
};

TEST_F(EntryPlan, AFileThatIsUpToDateNeedsNoQuestion) {
  EXPECT_EQ(plan().question, std::nullopt);
  EXPECT_EQ(plan().finding.outcome, Outcome::unchanged);
  EXPECT_FALSE(plan().replaces);
}

TEST_F(EntryPlan, AFileWhoseAttributesMayNotBeSetIsSentAgain) {
  current.lacking = wire::differs::kMode;
  current.needs_no_setting = false;
  facts.old = current;
  answer(Question::may_set_attributes, false);
  EXPECT_EQ(plan().finding.outcome, Outcome::needed);
  EXPECT_TRUE(plan().replaces);
}

TEST_F(EntryPlan, AMoveComparesTheContentBeforeItTrustsACopy) {
  options.remove_source_files = true;
  EXPECT_EQ(plan().finding.outcome, Outcome::compare);
  item.compared.emplace_back(page.directory, true);
  answer(Question::may_pin, true);
  EXPECT_EQ(plan().finding.outcome, Outcome::unchanged);
}

TEST_F(EntryPlan, TheFirstMatchOfLinkDestIsTakenUnlessTheLinkIsRefused) {
  page.bases.assign(3, transfer::make_place(nullptr, "base"));
  facts.old.reset();
  facts.bases.emplace_back();
  EXPECT_EQ(plan().question, Question::next_base);
  facts.bases.emplace_back(current);
  EXPECT_EQ(plan().step, Step::link_to_base);
  facts.link_was_refused = true;
  EXPECT_EQ(plan().finding.outcome, Outcome::needed);
}

TEST_F(EntryPlan, ADirectoryInTheWayIsRemovedUnlessAnOptionKeepsIt) {
  facts.old = Existing{wire::Kind::directory};
  EXPECT_TRUE(plan().removes_directory);
  options.ignore_existing = true;
  EXPECT_FALSE(plan().removes_directory);
  EXPECT_EQ(plan().finding.outcome, Outcome::kept);
}

}  // namespace
}  // namespace rdcp::testing
