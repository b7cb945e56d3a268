// What a large file costs for each chunk, between real lanes: that which hardware would not hide.
#include "engine/lanes/receive_lane.hpp"
#include "engine/lanes/send_lane.hpp"
#include "linked.hpp"
#include "tally.hpp"

namespace rdcp::testing {
namespace {

constexpr net::LinkShape kLaneShape{8, wire::kMinChunkBytes};
constexpr std::uint64_t kChunks = 160;
constexpr std::uint64_t kFileBytes = kChunks * kLaneShape.chunk_bytes;

// Counts the requests whose buffer is not the link's own, which would take a copy.
class WatchedQueue final : public fs::DiskQueue {
 public:
  WatchedQueue(ByteView pool, std::uint64_t& copies) : pool_(pool), copies_(copies) {}

  void pin(ByteSpan memory) override { queue_->pin(memory); }
  void submit(const Request& request) override {
    const std::uint8_t* buffer = request.buffer.data();
    if (buffer < pool_.data() || buffer >= pool_.data() + pool_.size()) ++copies_;
    queue_->submit(request);
  }
  std::optional<Completion> reap() override { return queue_->reap(); }
  void watch(PollSet& set) override { queue_->watch(set); }

 private:
  ByteView pool_;
  std::uint64_t& copies_;
  std::unique_ptr<DiskQueue> queue_ = fs::make_uring_queue(engine::kDiskQueueDepth);
};

class SteadyState : public ::testing::TestWithParam<std::string>, public engine::Arrivals {
 protected:
  void SetUp() override {
    if (error_of([] { fs::make_uring_queue(1); }).status != Status::ok)
      GTEST_SKIP() << "no io_uring";
    const auto stream = std::make_shared<engine::Stream>();
    stream->file.number = 1;
    stream->want.range = {0, kFileBytes};
    stream->opened.fd = scratch.create("source", content);
    stream->opened.data.emplace(stream->opened.fd.get(), kFileBytes, directory->get(), "source",
                                O_RDONLY, "source", direct);
    work.add(stream);

    transfer::Incoming file{1, 0, place, {"copy", wire::Kind::file, kFileBytes}};
    file.entry.attributes.mode = S_IRUSR | S_IWUSR;
    auto partial = std::make_unique<fs::PartialFile>(directory, file, metadata, hidden);
    targets().add(std::make_shared<engine::Target>(std::move(partial), direct, true));
  }
  void TearDown() override { drop_targets(); }

  engine::LaneKit kit_for(net::OpenLink link) {
    const net::SlotPool& pool = link.sender ? link.sender->pool() : link.receiver->pool();
    return {.link = std::move(link),
            .disk = std::make_unique<WatchedQueue>(pool.memory(), copies),
            .plan = plan,
            .recovers = true,
            .throttle = &throttle};
  }

  void pack_arrived(transfer::Pack /*pack*/) override { ADD_FAILURE(); }
  void damaged(wire::ChunkHeader /*header*/) override { ADD_FAILURE(); }
  void filled(wire::Number /*file*/, std::uint32_t /*attempt*/) override { full = true; }

  const Bytes content = random_bytes(kFileBytes, 1);
  const wire::LanePlan plan{wire::Transport::rdma, wire::Seal::gmac, 1, kLaneShape.chunk_bytes,
                            kLaneShape.slots};
  const wire::CopyOptions options{};
  const ScratchDirectory scratch;
  const transfer::PlacePtr place = transfer::make_place(nullptr, scratch.path());
  fs::DirectoryCache directories{1};
  const fs::DirectoryFd directory = directories.open(place);
  fs::Metadata metadata{options};
  fs::HiddenNames hidden{directories, options};
  bool direct_works = true;
  fs::DirectPolicy direct{wire::When::always, [this](const Error&) { direct_works = false; }};
  engine::Throttle throttle{0, nullptr};
  engine::WorkQueue work{plan};
  std::uint64_t copies = 0;
  bool full = false;
};

TEST_P(SteadyState, AllocatesRegistersAndCopiesNothingAndPostsTwoRequestsForAChunk) {
  Linked link(GetParam(), kLaneShape);
  engine::SendLane sender(kit_for({.sender = std::move(link.sender)}), work);
  engine::ReceiveLane receiver(kit_for({.receiver = std::move(link.receiver)}), *this);
  std::uint64_t senders_requests = 0;
  std::uint64_t allocations = 0;
  const auto run_to = [&](std::uint64_t chunks) {
    const auto reached = [&] {
      return receiver.counters().bytes >= chunks * kLaneShape.chunk_bytes;
    };
    const auto step = [&] {
      for (bool busy = true; busy && !reached();) {
        const Tally before = tally();
        sender.counters().taken = receiver.counters().taken.load();
        busy = sender.step();
        senders_requests += tally().work_requests - before.work_requests;
        busy |= receiver.step();
        allocations += tally().allocations - before.allocations;
      }
      return reached();
    };
    run_until(step, [&](PollSet& set) {
      sender.watch(set);
      receiver.watch(set);
    });
  };

  run_to(kChunks / 4);
  const std::uint64_t registrations = tally().registrations;
  allocations = 0;
  run_to(kChunks);

  // A vector may still double, when more chunks are under way than ever before.
  EXPECT_LE(allocations, 3U);
  EXPECT_EQ(tally().registrations, registrations);
  EXPECT_EQ(senders_requests, GetParam() == "rdma" ? 2 * kChunks : 0);
  EXPECT_EQ(direct_works ? copies : 0, 0U);
  ASSERT_TRUE(full);
  targets().remove(1)->commit();
  Bytes copy(kFileBytes);
  ASSERT_EQ(::read(scratch.open("copy", O_RDONLY).get(), copy.data(), kFileBytes), kFileBytes);
  EXPECT_TRUE(same_bytes(copy, content));
}

INSTANTIATE_TEST_SUITE_P(, SteadyState, ::testing::ValuesIn(dialled_transports()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace rdcp::testing
