#pragma once

#include <functional>
#include <memory>
#include <string>

#include "rdcp/crypto/keys.hpp"
#include "rdcp/wire/stream.hpp"

struct ssl_st;

namespace rdcp::launch {

// Returns the name that the handshake sends in clear for a key. It reveals nothing of the key.
std::string key_identity(const crypto::Key& key);

// TLS 1.3 with a pre-shared key and an ephemeral key exchange. There are no certificates and no
// resumption, so the key is the only way in, for both sides.
class TlsStream final : public wire::Stream {
 public:
  // Returns null if no key has that identity. It is called only from shake_hands().
  using FindKey = std::function<const crypto::Key*(const std::string& identity)>;

  // The client. It names the key by `identity`, or else by key_identity().
  TlsStream(Fd socket, const crypto::Key& key, const std::string& identity = "");
  TlsStream(Fd socket, FindKey find_key);  // the server

  // Takes the handshake as far as it will go, and returns true once it is done. Its errors have
  // only a cause, and Status::start if the key was the trouble.
  bool shake_hands();
  void watch_handshake(PollSet& set) const { watch(set, !must_write_, false); }
  // At the server this is empty until a known key is named, and unproven until the handshake ends.
  const std::string& identity() const { return identity_; }
  // Returns true once the peer has sent any bytes.
  bool heard() const;
  int socket() const { return socket_.get(); }

  std::optional<std::size_t> read(ByteSpan into) override;
  std::optional<std::size_t> write(ByteView bytes) override;
  void watch(PollSet& set, bool reading, bool writing) const override;

 private:
  struct Callbacks;

  explicit TlsStream(Fd socket);
  // Returns true if the OpenSSL call that gave `result` only has to wait for the socket.
  bool may_retry(int result);

  Fd socket_;
  FindKey find_key_;
  std::string identity_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  bool must_write_ = false;  // OpenSSL waits to write, which even a read can need
  std::uint64_t written_under_key_ = 0;
};

}  // namespace rdcp::launch
