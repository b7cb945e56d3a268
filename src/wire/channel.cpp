#include "rdcp/wire/channel.hpp"

#include <endian.h>
#include <unistd.h>

#include <cstring>

namespace rdcp::wire {
namespace {

constexpr std::size_t kPrefixBytes = 5;
constexpr std::size_t kIoBytes = 128 * kKiB;
constexpr std::size_t kMaxNoiseBytes = kMiB;

// Two pipes, or one socket.
class PlainStream final : public Stream {
 public:
  PlainStream(Fd in, Fd out) : in_(std::move(in)), out_(std::move(out)) {
    make_nonblocking(in_.get());
    make_nonblocking(write_fd());
  }

  std::optional<std::size_t> read(ByteSpan into) override {
    return moved(::read(in_.get(), into.data(), into.size()));
  }
  std::optional<std::size_t> write(ByteView bytes) override {
    return moved(::write(write_fd(), bytes.data(), bytes.size()));
  }
  void watch(PollSet& set, bool reading, bool writing) const override {
    if (reading) set.add(in_.get());
    if (writing) set.add(write_fd(), POLLOUT);
  }

 private:
  static std::optional<std::size_t> moved(ssize_t result) {
    if (result > 0) return result;
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    return std::nullopt;
  }
  int write_fd() const { return out_ ? out_.get() : in_.get(); }

  Fd in_;
  Fd out_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(Fd in, Fd out) {
  return std::make_unique<PlainStream>(std::move(in), std::move(out));
}

StreamChannel::StreamChannel(std::unique_ptr<Stream> stream)
    : stream_(std::move(stream)), out_(kGreeting.begin(), kGreeting.end()) {}

StreamChannel::StreamChannel(Fd in, Fd out)
    : StreamChannel(make_stream(std::move(in), std::move(out))) {}

StreamChannel::StreamChannel(Fd socket) : StreamChannel(std::move(socket), Fd()) {}

void StreamChannel::send(Frame frame) {
  RDCP_ASSERT(frame.body.size() <= kMaxFrameBytes);
  backlog_bytes_ += kPrefixBytes + frame.body.size();
  (frame.type == Type::tunnel_data ? tunnel_ : urgent_).push_back(std::move(frame));
}

void StreamChannel::stage() {
  out_.clear();
  written_ = 0;
  for (auto* queue : {&urgent_, &tunnel_}) {
    for (; !queue->empty() && out_.size() < kIoBytes; queue->pop_front()) {
      const Frame& frame = queue->front();
      for (unsigned shift = 0; shift < 32; shift += 8) {
        out_.push_back(static_cast<std::uint8_t>(frame.body.size() >> shift));
      }
      out_.push_back(static_cast<std::uint8_t>(frame.type));
      out_.insert(out_.end(), frame.body.begin(), frame.body.end());
    }
  }
  backlog_bytes_ -= out_.size();
}

void StreamChannel::flush() {
  while (backlog_bytes() > 0) {
    if (written_ == out_.size()) stage();
    const std::optional<std::size_t> wrote = stream_->write(ByteView(out_).subspan(written_));
    if (wrote == 0U) return;
    // If the peer has gone, drop the bytes. The reading side reports that after the last frame.
    written_ = wrote ? written_ + *wrote : out_.size();
  }
}

bool StreamChannel::read_more() {
  if (ended_) return false;
  if (parsed_ > 0) std::memmove(in_.data(), in_.data() + parsed_, filled_ - parsed_);
  filled_ -= std::exchange(parsed_, 0);
  if (in_.size() < filled_ + kIoBytes) in_.resize(filled_ + kIoBytes);
  const std::optional<std::size_t> got = stream_->read(ByteSpan(in_).subspan(filled_, kIoBytes));
  filled_ += got.value_or(0);
  ended_ = !got;
  return got > 0U;
}

bool StreamChannel::find_greeting() {
  const std::size_t at = as_text({in_.data(), filled_}).find(kGreeting);
  greeted_ = at != std::string_view::npos;
  if (greeted_) parsed_ = at + kGreeting.size();
  ended_ = ended_ || (!greeted_ && filled_ > kMaxNoiseBytes);
  return greeted_;
}

std::optional<Frame> StreamChannel::parse() {
  if (!greeted_ && !find_greeting()) return std::nullopt;
  const ByteView rest(in_.data() + parsed_, filled_ - parsed_);
  if (rest.size() < kPrefixBytes) return std::nullopt;
  std::uint32_t length = 0;
  std::memcpy(&length, rest.data(), sizeof length);
  length = le32toh(length);
  if (length > kMaxFrameBytes) throw protocol_error("a message is longer than 4 MiB");
  if (rest.size() < kPrefixBytes + length) return std::nullopt;
  parsed_ += kPrefixBytes + length;
  const ByteView body = rest.subspan(kPrefixBytes, length);
  return Frame{static_cast<Type>(rest[sizeof length]), Bytes(body.begin(), body.end())};
}

std::optional<Frame> StreamChannel::receive() {
  do {
    if (auto frame = parse()) return frame;
  } while (read_more());
  return std::nullopt;
}

void StreamChannel::watch(PollSet& set) const { stream_->watch(set, !ended_, backlog_bytes() > 0); }

std::string StreamChannel::noise() const {
  constexpr std::size_t kShownBytes = 60;
  if (greeted_) return {};
  return std::string(as_text({in_.data(), std::min(filled_, kShownBytes)}));
}

}  // namespace rdcp::wire
