#include <netinet/tcp.h>
#include <sys/socket.h>

#include "rdcp/net/connection.hpp"

namespace rdcp::net {
namespace {

Fd open_socket(const Address& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) throw system_error(Status::network, "cannot create a socket");
  return socket;
}

class TcpConnection final : public Connection {
 public:
  TcpConnection(Fd socket, const Handshake& handshake)
      : Connection(handshake), socket_(std::move(socket)) {
    const int on = 1;  // a chunk is written whole, so its tail has nothing to wait for
    (void)::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  void advance() override {
    while (speaking_ || !handshake_.done()) {
      if (!speaking_ && handshake_.must_speak()) {
        message_ = handshake_.speak();
        speaking_ = true;
      }
      const ByteSpan rest = ByteSpan(message_).subspan(moved_);
      // While the connection is being made these give EAGAIN, and then its outcome.
      const ssize_t result = speaking_
                                 ? ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL)
                                 : ::recv(socket_.get(), rest.data(), rest.size(), 0);
      if (result < 0 && (errno == EAGAIN || errno == EINTR)) return;
      if (result < 0) throw system_error(Status::network, "cannot connect");
      if (result == 0) throw Error(Status::network, "cannot connect").because("it hung up");
      moved_ += static_cast<std::size_t>(result);
      if (moved_ < message_.size()) continue;
      moved_ = 0;
      if (!std::exchange(speaking_, false)) handshake_.hear(message_);
    }
  }

  void watch(PollSet& set) override {
    if (speaking_ || !handshake_.done()) set.add(socket_.get(), speaking_ ? POLLOUT : POLLIN);
  }

  wire::LinkInfo info() const override { return {}; }
  std::unique_ptr<SendLink> into_send_link(LinkShape shape) override {
    return make_stream_send_link(std::move(socket_), shape);
  }
  std::unique_ptr<ReceiveLink> into_receive_link(LinkShape shape) override {
    return make_stream_receive_link(std::move(socket_), shape);
  }

 private:
  Fd socket_;
  Handshake::Message message_{};
  std::size_t moved_ = 0;
  bool speaking_ = false;
};

class TcpListener final : public Listener {
 public:
  TcpListener(const Address& address, const crypto::Key& secret)
      : socket_(open_socket(address)), bound_(address), secret_(secret) {
    socklen_t size = bound_.size();
    if (::bind(socket_.get(), address.get(), address.size()) != 0 ||
        ::listen(socket_.get(), SOMAXCONN) != 0 ||
        ::getsockname(socket_.get(), bound_.get(), &size) != 0) {
      throw system_error(Status::network, "cannot listen");
    }
  }

  std::uint16_t port() const override { return bound_.port(); }

  std::unique_ptr<Connection> accept() override {
    Fd socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) return nullptr;
    return std::make_unique<TcpConnection>(std::move(socket), Handshake::listener(secret_));
  }

  void watch(PollSet& set) const override { set.add(socket_.get()); }

 private:
  Fd socket_;
  Address bound_;
  crypto::Key secret_;
};

}  // namespace

std::unique_ptr<Listener> listen_tcp(const Address& address, const crypto::Key& secret) {
  return std::make_unique<TcpListener>(address, secret);
}

std::unique_ptr<Connection> connect_tcp(const Address& to, const Handshake& handshake) {
  Fd socket = open_socket(to);
  if (::connect(socket.get(), to.get(), to.size()) != 0 && errno != EINPROGRESS) {
    throw system_error(Status::network, "cannot connect");
  }
  return std::make_unique<TcpConnection>(std::move(socket), handshake);
}

}  // namespace rdcp::net
