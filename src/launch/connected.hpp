#pragma once

#include <sys/socket.h>

#include "rdcp/launch/launched.hpp"
#include "rdcp/launch/tls.hpp"

namespace rdcp::launch {

// An end that is known only by its connection: rdcpd's, or one that srun has started.
class Connected final : public Launched {
 public:
  using Explain = Error (*)(const wire::Channel&);

  Connected(std::unique_ptr<TlsStream> stream, Explain explain)
      : socket_(stream->socket()), channel_(std::move(stream)), explain_(explain) {}

  wire::Channel& channel() override { return channel_; }
  Error explain_no_start() override { return explain_(channel_); }
  void hang_up() override { (void)::shutdown(socket_, SHUT_WR); }

  // The end closes its side after cleaning up. rdcpd then no longer counts the connection.
  bool await_exit(Time deadline) override {
    std::array<char, 16 * kKiB> unwanted{};
    for (PollSet set;; set.wait(deadline - Clock::now())) {
      const ssize_t got = ::recv(socket_, unwanted.data(), unwanted.size(), 0);
      if (got == 0 || (got < 0 && errno != EAGAIN)) return true;
      if (Clock::now() >= deadline) return false;
      set.add(socket_);
    }
  }

 private:
  int socket_;  // the channel owns it
  wire::StreamChannel channel_;
  Explain explain_;
};

}  // namespace rdcp::launch
