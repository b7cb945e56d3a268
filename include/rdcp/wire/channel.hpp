#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "rdcp/base/fd.hpp"
#include "rdcp/wire/frame.hpp"
#include "rdcp/wire/stream.hpp"

namespace rdcp::wire {

// The control channel: reliable, authenticated and private. It never blocks, and belongs to one
// thread. Frames keep their order, except that tunnel data yields to everything else.
class Channel : NonCopyable {
 public:
  virtual ~Channel() = default;

  // Queues a frame; flush() writes what the peer will take.
  virtual void send(Frame frame) = 0;
  virtual void flush() = 0;
  virtual std::size_t backlog_bytes() const = 0;

  virtual std::optional<Frame> receive() = 0;
  // True once receive() has returned the last frame that there will ever be.
  virtual bool ended() const = 0;

  virtual void watch(PollSet& set) const = 0;
};

// The first byte keeps a login banner that mentions rdcp from being taken for the greeting.
constexpr std::string_view kGreeting = "\x7frdcp\r\n";

// A Channel over a byte stream: ssh's pipes, TLS, or a socket pair within the process. Each side
// starts with a greeting, and skips whatever comes before the peer's, such as a login script's
// output. A frame is its body's length (32 bits, little-endian), its type and its body.
class StreamChannel final : public Channel {
 public:
  explicit StreamChannel(std::unique_ptr<Stream> stream);
  StreamChannel(Fd in, Fd out);
  explicit StreamChannel(Fd socket);

  void send(Frame frame) override;
  void flush() override;
  std::size_t backlog_bytes() const override { return backlog_bytes_ + out_.size() - written_; }
  std::optional<Frame> receive() override;
  bool ended() const override { return ended_; }
  void watch(PollSet& set) const override;

  // Returns the first bytes that came in place of a greeting, or "" once the greeting has come.
  std::string noise() const;

 private:
  bool read_more();
  bool find_greeting();
  std::optional<Frame> parse();
  void stage();

  std::unique_ptr<Stream> stream_;

  Bytes in_;
  std::size_t parsed_ = 0;
  std::size_t filled_ = 0;
  bool greeted_ = false;
  bool ended_ = false;

  std::deque<Frame> urgent_;
  std::deque<Frame> tunnel_;
  std::size_t backlog_bytes_ = 0;
  Bytes out_;
  std::size_t written_ = 0;
};

}  // namespace rdcp::wire
