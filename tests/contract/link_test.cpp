// What a lane relies on, from RDMA, TCP and the tunnel alike.
#include <numeric>

#include "linked.hpp"

namespace rdcp::testing {
namespace {

constexpr net::LinkShape kShape{wire::kMinSlots, wire::kMinChunkBytes};

struct Message {
  Bytes header;
  Bytes payload;
};

class LinkContract : public ::testing::TestWithParam<std::string> {
 protected:
  LinkContract() : link(GetParam(), kShape), free_slots(kShape.slots) {
    std::iota(free_slots.begin(), free_slots.end(), 0);
  }

  void queue(std::size_t header_bytes, std::size_t payload_bytes) {
    messages.push_back({random_bytes(header_bytes, messages.size()),
                        random_bytes(payload_bytes, ~messages.size())});
  }

  bool send_what_fits() {
    bool busy = false;
    while (const auto event = link.sender->collect()) {
      if (event->sent_slot) free_slots.push_back(*event->sent_slot);
      if (event->answer) answer = event->answer;
      busy = true;
    }
    for (; sent < messages.size() && link.sender->has_credit() && !free_slots.empty(); ++sent) {
      const std::uint32_t slot = free_slots.back();
      free_slots.pop_back();
      const Message& message = messages[sent];
      const net::SlotPool& pool = link.sender->pool();
      std::copy(message.header.begin(), message.header.end(), pool.header(slot).begin());
      std::copy(message.payload.begin(), message.payload.end(), pool.payload(slot).begin());
      net::SendLink::Chunk chunk{slot, message.header.size(),
                                 pool.payload(slot).first(message.payload.size())};
      redirect(chunk);
      link.sender->send(chunk);
      busy = true;
    }
    return busy;
  }

  // Runs both ends until `done`. The receiver gives back each slot only if `releasing`.
  void run(const auto& done) {
    const auto step = [&] {
      for (bool busy = true; busy;) {
        busy = link.sender && send_what_fits();
        link.pump();
        const auto chunk = link.receiver ? link.receiver->receive() : std::nullopt;
        if (!chunk) continue;
        busy = true;
        EXPECT_TRUE(same_bytes(chunk->header, messages.at(arrived).header)) << arrived;
        EXPECT_TRUE(same_bytes(chunk->payload, messages.at(arrived).payload)) << arrived;
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(chunk->payload.data()) % kBlockBytes, 0U);
        ++arrived;
        releasing ? link.receiver->release(chunk->slot, {}) : held.push_back(*chunk);
      }
      return done();
    };
    run_until(step, [&](PollSet& set) { link.watch(set); });
  }

  void deliver_all() {
    run([&] { return arrived == messages.size() && free_slots.size() == kShape.slots; });
  }

  Linked link;
  std::vector<std::uint32_t> free_slots;
  std::vector<Message> messages;
  std::size_t sent = 0;
  std::size_t arrived = 0;
  bool releasing = true;
  std::vector<net::ReceiveLink::Chunk> held;
  std::optional<net::WindowAnswer> answer;
  std::function<void(net::SendLink::Chunk&)> redirect = [](auto&) {};
};

TEST_P(LinkContract, ChunksOfEverySizeArriveWholeAndInOrder) {
  for (const std::size_t header : {std::size_t{1}, std::size_t{77}, net::kMaxHeaderBytes}) {
    for (const std::size_t payload : {0U, 1U, 4095U, 4096U, 4097U, kShape.chunk_bytes}) {
      queue(header, payload);
    }
  }
  deliver_all();
  EXPECT_EQ(arrived, 18U);
}

TEST_P(LinkContract, CreditsLastForManyTimesTheSlots) {
  for (std::size_t count = 0; count < 500; ++count) queue(40, count);
  deliver_all();
  EXPECT_EQ(arrived, 500U);
}

TEST_P(LinkContract, ASlotThatWasSentMayBeFilledAgainAtOnce) {
  redirect = [&](net::SendLink::Chunk&) {
    for (const std::uint32_t slot : free_slots) {
      const ByteSpan spent = link.sender->pool().payload(slot);
      std::fill(spent.begin(), spent.end(), 0);
    }
  };
  for (int count = 0; count < 100; ++count) queue(40, kShape.chunk_bytes);
  deliver_all();
  EXPECT_EQ(arrived, 100U);
}

TEST_P(LinkContract, AHeldSlotIsNeverOverwritten) {
  for (int count = 0; count < 40; ++count) queue(40, kShape.chunk_bytes);
  releasing = false;
  run([&] { return arrived >= kShape.slots; });
  EXPECT_EQ(arrived, kShape.slots);

  // All the rest must pass through the one slot that is given back.
  releasing = true;
  link.receiver->release(held.back().slot, {});
  deliver_all();
  for (std::size_t index = 0; index + 1 < held.size(); ++index) {
    EXPECT_TRUE(same_bytes(held[index].payload, messages[index].payload));
  }
}

// The tunnel has no end of its own: it goes with the control channel.
using DialledLinkContract = LinkContract;

TEST_P(DialledLinkContract, TheReceiverFailsWhenTheSenderIsGone) {
  link.sender.reset();
  EXPECT_EQ(error_of([&] { run([] { return false; }); }).status, Status::network);
}

TEST_P(DialledLinkContract, TheSenderFailsWhenTheReceiverIsGone) {
  link.receiver.reset();
  for (int count = 0; count < 100; ++count) queue(40, kShape.chunk_bytes);
  EXPECT_EQ(error_of([&] { deliver_all(); }).status, Status::network);
}

TEST_P(DialledLinkContract, AWindowTakesThePayloadOrIsRefused) {
  const Mapping source = Mapping::anonymous(kShape.chunk_bytes);
  const Mapping target = Mapping::anonymous(kShape.chunk_bytes);
  if (GetParam() != "rdma") {
    EXPECT_EQ(error_of([&] { link.receiver->expose(target.bytes()); }).status, Status::network);
    return;
  }
  const Bytes content = random_bytes(kShape.chunk_bytes, 3);
  std::copy(content.begin(), content.end(), source.bytes().begin());
  const auto from = link.sender->expose(source.bytes());
  auto into = link.receiver->expose(target.bytes());

  releasing = false;
  queue(40, 0);
  run([&] { return arrived == 1; });
  const net::RemoteWindow where{reinterpret_cast<std::uintptr_t>(target.bytes().data()),
                                into->key()};
  link.receiver->release(held[0].slot, net::WindowAnswer{1, where});
  run([&] { return answer.has_value(); });
  redirect = [&](net::SendLink::Chunk& chunk) {
    chunk = {chunk.slot, chunk.header_bytes, source.bytes(), from.get(), answer->granted};
  };
  queue(40, 0);
  deliver_all();
  EXPECT_TRUE(same_bytes(target.bytes(), content));

  // Once it is closed, the peer cannot reach it.
  into.reset();
  std::fill(source.bytes().begin(), source.bytes().end(), 0);
  queue(40, 0);
  EXPECT_EQ(error_of([&] { deliver_all(); }).status, Status::network);
  EXPECT_TRUE(same_bytes(target.bytes(), content));
}

TEST_P(DialledLinkContract, AStrangerIsRefusedAndDelaysNobody) {
  const crypto::Key secret{1};
  const auto listener = listen_on(GetParam(), secret);
  const auto silent = dial(GetParam(), listener->port(), secret);
  const Error refusal =
      error_of([&] { shake_hands(*listener, dial(GetParam(), listener->port(), crypto::Key{2})); });
  EXPECT_EQ(refusal.status, Status::network);

  const Connected ends = shake_hands(*listener, dial(GetParam(), listener->port(), secret));
  EXPECT_EQ(ends.near->handshake().lane_key(), ends.far->handshake().lane_key());
}

std::vector<std::string> all_transports() {
  std::vector<std::string> transports = dialled_transports();
  transports.emplace_back("tunnel");
  return transports;
}

const auto kByName = [](const auto& each) { return each.param; };
INSTANTIATE_TEST_SUITE_P(, LinkContract, ::testing::ValuesIn(all_transports()), kByName);
INSTANTIATE_TEST_SUITE_P(, DialledLinkContract, ::testing::ValuesIn(dialled_transports()), kByName);

}  // namespace
}  // namespace rdcp::testing
