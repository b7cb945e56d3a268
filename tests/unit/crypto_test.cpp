#include "rdcp/crypto/seal.hpp"
#include "rdcp/net/handshake.hpp"
#include "support/testing.hpp"

namespace rdcp::testing {
namespace {

using net::Handshake;
using wire::Seal;

class Seals : public ::testing::TestWithParam<Seal> {
 protected:
  struct Sealed {
    Bytes header;
    Bytes payload;
  };

  Sealed seal() {
    Sealed chunk{Bytes(body.size() + crypto::kSealBytes), plain};
    sealer.seal(body, plain, chunk.payload.data(), chunk.header);
    return chunk;
  }

  bool opens(Sealed chunk) {
    const auto header = opener.open_header(chunk.header);
    return header && same_bytes(header->body, body) &&
           opener.open_payload(header->payload, chunk.payload, chunk.payload.data()) &&
           chunk.payload == plain;
  }

  const Bytes body = random_bytes(20, 1);
  const Bytes plain = random_bytes(100, 2);
  crypto::Sealer sealer{{1}, GetParam()};
  crypto::Opener opener{{1}, GetParam()};
};

TEST_P(Seals, ChunksOpenAcrossAChangeOfKey) {
  for (std::uint64_t count = 0; count < crypto::kChunksPerKey + 2; ++count) {
    ASSERT_TRUE(opens(seal())) << count;
  }
}

TEST_P(Seals, OnlyEncryptionHidesThePayloadAndNeverTwiceAlike) {
  const Sealed first = seal();
  const Sealed second = seal();
  EXPECT_EQ(first.payload == plain, GetParam() != Seal::aes_gcm);
  EXPECT_EQ(first.payload == second.payload, GetParam() != Seal::aes_gcm);
  EXPECT_NE(first.header, second.header);
}

TEST_P(Seals, EveryFlippedBitOfAPayloadIsCaught) {
  for (std::size_t bit = 0; bit < 8 * plain.size(); ++bit) {
    Sealed chunk = seal();
    chunk.payload[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
    const crypto::PayloadSeal expected = opener.open_header(chunk.header).value().payload;
    ASSERT_FALSE(opener.open_payload(expected, chunk.payload, chunk.payload.data())) << bit;
  }
  EXPECT_TRUE(opens(seal()));
}

TEST_P(Seals, EveryFlippedBitOfAHeaderIsCaught) {
  const Sealed chunk = seal();
  for (std::size_t bit = 0; bit < 8 * chunk.header.size(); ++bit) {
    Bytes header = chunk.header;
    header[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
    ASSERT_FALSE(opener.open_header(header)) << bit;
  }
  EXPECT_TRUE(opens(chunk));
}

TEST_P(Seals, AChunkOutOfOrderReplayedOrOfAnotherLaneIsRefused) {
  const Sealed first = seal();
  EXPECT_FALSE(opener.open_header(seal().header));
  EXPECT_FALSE(crypto::Opener({2}, GetParam()).open_header(first.header));
  EXPECT_TRUE(opens(first));
  EXPECT_FALSE(opener.open_header(first.header));
}

INSTANTIATE_TEST_SUITE_P(, Seals, ::testing::Values(Seal::aes_gcm, Seal::gmac, Seal::xxh128));

// Returns what the connector said.
std::vector<Handshake::Message> converse(Handshake& connector, Handshake& listener) {
  std::vector<Handshake::Message> said;
  while (!connector.done()) {
    said.push_back(connector.speak());
    listener.hear(said.back());
    connector.hear(listener.speak());
  }
  return said;
}

TEST(Handshakes, TheRoundTripIsMeasuredThoughNobodyLooksBetweenItsSteps) {
  Handshake connector = Handshake::connector({1}, 5);
  Handshake listener = Handshake::listener({1});
  converse(connector, listener);
  EXPECT_GT(connector.round_trip(), Duration::zero());
}

TEST(Handshakes, EachConnectionGetsAKeyOfItsOwn) {
  std::set<crypto::Key> keys;
  for (int count = 0; count < 2; ++count) {
    Handshake connector = Handshake::connector({1}, 5);
    Handshake listener = Handshake::listener({1});
    converse(connector, listener);
    EXPECT_EQ(listener.number(), 5U);
    EXPECT_EQ(connector.lane_key(), listener.lane_key());
    keys.insert(listener.lane_key());
  }
  EXPECT_EQ(keys.size(), 2U);
}

TEST(Handshakes, AKnockWithoutTheSecretIsNotAnswered) {
  Handshake listener = Handshake::listener({1});
  EXPECT_THROW(listener.hear(Handshake::connector({2}, 1).speak()), Error);
  EXPECT_FALSE(listener.must_speak());
}

TEST(Handshakes, ARecordedConversationCannotBeReplayed) {
  Handshake connector = Handshake::connector({1}, 1);
  Handshake listener = Handshake::listener({1});
  const auto recorded = converse(connector, listener);
  Handshake again = Handshake::listener({1});
  again.hear(recorded.at(0));
  again.speak();
  EXPECT_THROW(again.hear(recorded.at(1)), Error);
}

}  // namespace
}  // namespace rdcp::testing
