#include "rdcp/wire/channel.hpp"
#include "rdcp/wire/chunk.hpp"
#include "rdcp/wire/session.hpp"
#include "support/testing.hpp"

namespace rdcp::testing {
namespace {

using namespace wire;

struct OneField {
  std::int64_t number = 0;
  void fields(auto& io) { io(number); }
};
struct TwoFields {
  std::int64_t number = 0;
  std::string added = "default";
  void fields(auto& io) { io(number, added); }
};

Entries sample_entries() {
  const Attributes attributes{0644, {-5, 999'999'999}, 1000, 100, "ada", std::string(200, 'g')};
  return {7, {{"caf\xe9", Kind::file, kMaxFileBytes, attributes}, {"l", Kind::link, 0, {}, "x"}}};
}

TEST(Codec, AMessageSurvivesTheRoundTrip) {
  const auto decoded = decode<Entries>(encode(sample_entries()));
  ASSERT_EQ(decoded.entries.size(), 2U);
  EXPECT_EQ(decoded.entries[0].name, "caf\xe9");
  EXPECT_EQ(decoded.entries[0].size, kMaxFileBytes);
  EXPECT_EQ(decoded.entries[0].attributes.mtime, (Timestamp{-5, 999'999'999}));
  EXPECT_EQ(to_bytes(decoded), to_bytes(sample_entries()));
}

TEST(Codec, TheBytesAreAsDocumented) {
  EXPECT_EQ(to_bytes(TwoFields{-65, "a"}), (Bytes{4, 0x81, 0x01, 1, 'a'}));
}

TEST(Codec, ExtremeNumbersSurvive) {
  for (const std::int64_t number : {INT64_MIN, std::int64_t{-1}, std::int64_t{0}, INT64_MAX}) {
    EXPECT_EQ(from_bytes<OneField>(to_bytes(OneField{number})).number, number);
  }
}

TEST(Codec, AMissingFieldKeepsItsDefaultAndAnUnknownOneIsRefused) {
  EXPECT_EQ(from_bytes<TwoFields>(to_bytes(OneField{1})).added, "default");
  EXPECT_THROW(from_bytes<std::vector<OneField>>(to_bytes(std::vector<TwoFields>{{1}})), Error);
}

TEST(Codec, NumbersAndCountsPastTheirLimitsAreRefused) {
  const Bytes huge = to_bytes(std::uint64_t{1} << 40U);
  EXPECT_EQ(error_of([&] { from_bytes<std::uint32_t>(huge); }).status, Status::protocol);
  EXPECT_EQ(error_of([&] { from_bytes<std::string>(huge); }).status, Status::protocol);
  EXPECT_EQ(error_of([&] { from_bytes<std::vector<Entry>>(huge); }).status, Status::protocol);
  EXPECT_EQ(error_of([] { from_bytes<std::uint64_t>(Bytes(11, 0xff)); }).status, Status::protocol);
}

TEST(Codec, DamagedMessagesDecodeOrAreRefused) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    Bytes bytes = to_bytes(sample_entries());
    bytes[random() % 50] = static_cast<std::uint8_t>(random());
    const Status status = error_of([&] { from_bytes<Entries>(bytes); }).status;
    ASSERT_TRUE(status == Status::ok || status == Status::protocol);
    refused += status == Status::protocol ? 1 : 0;
  }
  EXPECT_GT(refused, 100);
}

TEST(ChunkHeader, ItsExtentsMustAccountForThePayload) {
  const auto status = [](const ChunkHeader& header, std::size_t payload) {
    ChunkHeader decoded;
    return error_of([&] { decode_header(to_bytes(header), payload, decoded); }).status;
  };
  const std::vector<Extent> two{{1, 0, {0, 3}}, {2, 0, {0, 4}}};
  EXPECT_EQ(status({ChunkHeader::Holds::pack, two}, 7), Status::ok);
  EXPECT_EQ(status({ChunkHeader::Holds::pack, two}, 8), Status::protocol);
  EXPECT_EQ(status({ChunkHeader::Holds::part, two}, 7), Status::protocol);
  EXPECT_EQ(status({ChunkHeader::Holds::part, {{1, 0, {UINT64_MAX, 2}}}}, 2), Status::protocol);
  EXPECT_EQ(status({ChunkHeader::Holds::window_open, {two[0]}, 2}, 0), Status::protocol);
}

TEST(Hello, APeerMustShareAProtocolVersion) {
  EXPECT_EQ(error_of([] { check_compatible({"9.0", kProtocolVersion}); }).status, Status::ok);
  EXPECT_EQ(error_of([] { check_compatible({"9.0", 9}); }).status, Status::incompatible);
}

class Channels : public ::testing::Test {
 protected:
  void write_raw(std::string_view bytes) const {
    ASSERT_EQ(::write(raw.get(), bytes.data(), bytes.size()), std::ssize(bytes));
  }

  std::pair<Fd, Fd> sockets = socket_pair();
  Fd raw{::dup(sockets.first.get())};
  StreamChannel near{std::move(sockets.first)};
  StreamChannel far{std::move(sockets.second)};
};

TEST_F(Channels, ABannerIsPassedOverAndTunnelDataGoesLast) {
  write_raw("Welcome. Try rdcp\r\n");
  near.send({Type::tunnel_data, {1}});
  near.send({Type::heartbeat, {2}});
  near.flush();
  EXPECT_EQ(far.receive().value().type, Type::heartbeat);
  EXPECT_EQ(far.receive().value().body, Bytes{1});
  EXPECT_FALSE(far.receive());
  EXPECT_FALSE(far.ended());
}

TEST_F(Channels, AnOverlongFrameIsRefusedBeforeItsBodyComes) {
  near.flush();
  write_raw("\xff\xff\xff\x7f\x01");
  EXPECT_EQ(error_of([&] { far.receive(); }).status, Status::protocol);
}

}  // namespace
}  // namespace rdcp::testing
