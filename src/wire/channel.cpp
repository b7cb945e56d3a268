#include "rdcp/wire/channel.hpp"

#include <endian.h>
#include <unistd.h>

#include <cstring>

namespace rdcp::wire {
namespace {

// The first byte keeps a banner that mentions rdcp from passing for it.
constexpr std::string_view kGreeting = "\x7frdcp\r\n";
constexpr std::size_t kPrefixBytes = 5;
constexpr std::size_t kIoBytes = 128 * kKiB;
constexpr std::size_t kMaxNoiseBytes = kMiB;

}  // namespace

StreamChannel::StreamChannel(Fd in, Fd out)
    : in_fd_(std::move(in)), out_fd_(std::move(out)), out_(kGreeting.begin(), kGreeting.end()) {
  make_nonblocking(in_fd_.get());
  make_nonblocking(write_fd());
}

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
    const ssize_t wrote = ::write(write_fd(), out_.data() + written_, out_.size() - written_);
    if (wrote < 0 && (errno == EAGAIN || errno == EINTR)) return;
    // If the peer is gone, the reading side says so, after the peer's last words.
    written_ = wrote < 0 ? out_.size() : written_ + static_cast<std::size_t>(wrote);
  }
}

bool StreamChannel::read_more() {
  if (ended_) return false;
  if (parsed_ > 0) std::memmove(in_.data(), in_.data() + parsed_, filled_ - parsed_);
  filled_ -= std::exchange(parsed_, 0);
  if (in_.size() < filled_ + kIoBytes) in_.resize(filled_ + kIoBytes);
  const ssize_t got = ::read(in_fd_.get(), in_.data() + filled_, kIoBytes);
  if (got > 0) filled_ += static_cast<std::size_t>(got);
  ended_ = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
  return got > 0;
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

void StreamChannel::watch(PollSet& set) const {
  if (!ended_) set.add(in_fd_.get());
  if (backlog_bytes() > 0) set.add(write_fd(), POLLOUT);
}

std::string StreamChannel::noise() const {
  constexpr std::size_t kShownBytes = 60;
  if (greeted_) return {};
  return std::string(as_text({in_.data(), std::min(filled_, kShownBytes)}));
}

}  // namespace rdcp::wire
