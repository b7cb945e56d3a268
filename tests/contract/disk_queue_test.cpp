// What a lane relies on, from io_uring and from threads alike.
#include "rdcp/fs/disk_queue.hpp"

#include <map>

#include "rdcp/base/mapping.hpp"
#include "support/testing.hpp"

namespace rdcp::testing {
namespace {

using fs::DiskQueue;

constexpr std::uint32_t kDepth = 8;
constexpr std::size_t kPiece = 64 * kKiB;

class DiskQueueContract : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const Error refusal = error_of([&] {
      queue =
          GetParam() == "threads" ? fs::make_thread_queue(kDepth) : fs::make_uring_queue(kDepth);
    });
    if (!queue) GTEST_SKIP() << refusal.message();
    if (GetParam() == "uring_pinned") queue->pin(memory.bytes());
  }

  ByteSpan piece(std::uint32_t index) const {
    return memory.bytes().subspan(index * kPiece, kPiece);
  }

  std::map<std::uint32_t, DiskQueue::Completion> await(std::size_t count) {
    std::map<std::uint32_t, DiskQueue::Completion> done;
    run_until(
        [&] {
          while (const auto next = queue->reap()) {
            EXPECT_TRUE(done.emplace(next->token, *next).second);
          }
          return done.size() == count;
        },
        [&](PollSet& set) { queue->watch(set); });
    return done;
  }

  void fill_queue(bool write, int fd) {
    for (std::uint32_t token = kDepth; token-- > 0;) {
      queue->submit({write, fd, token * kPiece, piece(token), token});
    }
  }

  void round_trip(int fd) {
    for (const bool write : {true, false}) {
      std::copy(content.begin(), content.end(), memory.bytes().begin());
      if (!write) std::fill(memory.bytes().begin(), memory.bytes().end(), 0);
      fill_queue(write, fd);
      for (const auto& [token, done] : await(kDepth)) {
        EXPECT_EQ(done.bytes, kPiece);
        EXPECT_EQ(done.error, 0);
      }
    }
    EXPECT_TRUE(same_bytes(memory.bytes(), content));
  }

  ScratchDirectory scratch;
  const Bytes content = random_bytes(kDepth * kPiece, 1);
  Mapping memory = Mapping::anonymous(kDepth * kPiece);
  std::unique_ptr<DiskQueue> queue;
};

TEST_P(DiskQueueContract, AFullQueueOfWritesInReverseOrderReadsBack) {
  round_trip(scratch.create("file", {}).get());
}

TEST_P(DiskQueueContract, DirectWritesReadBack) {
  const Fd direct = scratch.open("file", O_RDWR | O_CREAT | O_DIRECT);
  if (!direct) GTEST_SKIP() << "the scratch file system refuses O_DIRECT";
  round_trip(direct.get());
}

TEST_P(DiskQueueContract, AReadIsShortOnlyAtTheEndOfTheFile) {
  const Fd file = scratch.create("file", ByteView(content).first(kPiece + 5));
  fill_queue(false, file.get());
  const auto done = await(kDepth);
  EXPECT_EQ(done.at(0).bytes, kPiece);
  EXPECT_EQ(done.at(1).bytes, 5U);
  EXPECT_EQ(done.at(2).bytes, 0U);
  EXPECT_EQ(done.at(1).error, 0);
}

TEST_P(DiskQueueContract, AFailureComesBackAsItsErrnoAndSparesTheOthers) {
  const Fd file = scratch.create("file", content);
  const Fd full(::open("/dev/full", O_WRONLY));
  queue->submit({true, full.get(), 0, piece(0), 0});
  queue->submit({false, full.get(), 0, piece(1), 1});
  queue->submit({false, file.get(), 0, piece(2), 2});
  const auto done = await(3);
  EXPECT_EQ(done.at(0).error, ENOSPC);
  EXPECT_EQ(done.at(1).error, EBADF);
  EXPECT_EQ(done.at(2).bytes, kPiece);
}

TEST_P(DiskQueueContract, OffsetsPastFourGibibytesAreKept) {
  constexpr std::uint64_t kOffset = 5120 * kMiB;
  const Fd file = scratch.create("file", {});
  queue->submit({true, file.get(), kOffset, piece(0), 0});
  await(1);
  EXPECT_EQ(std::filesystem::file_size(scratch.path() + "/file"), kOffset + kPiece);
}

TEST_P(DiskQueueContract, AnIdleQueueHasNothingToReap) { EXPECT_FALSE(queue->reap()); }

TEST_P(DiskQueueContract, DestructionWaitsForWhatIsInFlight) {
  const Fd file = scratch.create("file", content);
  fill_queue(false, file.get());
  queue.reset();
  EXPECT_TRUE(same_bytes(memory.bytes(), content));
}

INSTANTIATE_TEST_SUITE_P(, DiskQueueContract, ::testing::Values("uring", "uring_pinned", "threads"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace rdcp::testing
