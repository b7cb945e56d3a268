#include "rdcp/launch/tls.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "rdcp/crypto/openssl.hpp"

namespace rdcp::launch {
namespace {

using crypto::require;

// The tunnel can carry more than AES-GCM allows under one key, and OpenSSL does not count.
constexpr std::uint64_t kBytesPerTrafficKey = 64 * kMiB;

SSL_CTX* make_tls_context() {
  Handle<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_method()));
  require(context && SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_ciphersuites(context.get(), "TLS_AES_128_GCM_SHA256") == 1 &&
          SSL_CTX_set_num_tickets(context.get(), 0) == 1);
  // The system's openssl.cnf may have allowed a handshake without forward secrecy.
  SSL_CTX_clear_options(context.get(), SSL_OP_ALLOW_NO_DHE_KEX);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  return context.release();
}

SSL* new_ssl() {
  static SSL_CTX* const context = make_tls_context();  // it lasts as long as the process
  return SSL_new(context);
}

// OpenSSL takes a pre-shared key in the form of a session.
SSL_SESSION* session_for(SSL* ssl, const crypto::Key& key) {
  constexpr std::array<std::uint8_t, 2> kAes128GcmSha256{0x13, 0x01};
  crypto::Key shared = crypto::derive(key, as_bytes("rdcpd"), "rdcp 1 tls key");
  Handle<SSL_SESSION, SSL_SESSION_free> session(SSL_SESSION_new());
  require(session && SSL_SESSION_set1_master_key(session.get(), shared.data(), shared.size()) == 1);
  OPENSSL_cleanse(shared.data(), shared.size());
  require(SSL_SESSION_set_cipher(session.get(), SSL_CIPHER_find(ssl, kAes128GcmSha256.data())) ==
              1 &&
          SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) == 1);
  return session.release();
}

}  // namespace

std::string key_identity(const crypto::Key& key) {
  return fmt::format("{:02x}",
                     fmt::join(crypto::prove(key, as_bytes("rdcpd"), "rdcp 1 tls identity"), ""));
}

// No exception may pass through OpenSSL. A callback fails the handshake by returning 0.
struct TlsStream::Callbacks {
  static int offer(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
                   std::size_t* length, SSL_SESSION** session) try {
    const auto& self = *static_cast<TlsStream*>(SSL_get_app_data(ssl));
    *session = session_for(ssl, *self.find_key_(self.identity_));
    *identity = as_bytes(self.identity_).data();
    *length = self.identity_.size();
    return 1;
  } catch (...) {
    return 0;
  }

  // A client may offer several keys. OpenSSL asks about each, and checks the first known one.
  static int find(SSL* ssl, const unsigned char* identity, std::size_t length,
                  SSL_SESSION** session) try {
    auto& self = *static_cast<TlsStream*>(SSL_get_app_data(ssl));
    const std::string named(as_text({identity, length}));
    const crypto::Key* key = self.find_key_(named);
    self.identity_ = key != nullptr ? named : "";
    *session = key != nullptr ? session_for(ssl, *key) : nullptr;
    return 1;
  } catch (...) {
    return 0;
  }
};

TlsStream::TlsStream(Fd socket) : socket_(std::move(socket)), ssl_(new_ssl(), SSL_free) {
  require(ssl_ && SSL_set_fd(ssl_.get(), socket_.get()) == 1 &&
          SSL_set_app_data(ssl_.get(), this) == 1);
}

TlsStream::TlsStream(Fd socket, const crypto::Key& key, const std::string& identity)
    : TlsStream(std::move(socket)) {
  find_key_ = [key](const std::string&) { return &key; };
  identity_ = identity.empty() ? key_identity(key) : identity;
  SSL_set_psk_use_session_callback(ssl_.get(), Callbacks::offer);
  // Nothing is trusted, so a server that shows a certificate in place of the key fails.
  SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_connect_state(ssl_.get());
}

TlsStream::TlsStream(Fd socket, FindKey find_key) : TlsStream(std::move(socket)) {
  find_key_ = std::move(find_key);
  SSL_set_psk_find_session_callback(ssl_.get(), Callbacks::find);
  SSL_set_accept_state(ssl_.get());
}

bool TlsStream::may_retry(int result) {
  const int need = SSL_get_error(ssl_.get(), result);
  must_write_ = need == SSL_ERROR_WANT_WRITE;
  return must_write_ || need == SSL_ERROR_WANT_READ;
}

bool TlsStream::shake_hands() {
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_.get());
  if (result == 1 && SSL_session_reused(ssl_.get()) == 1 && !identity_.empty()) {
    must_write_ = false;
    return true;
  }
  if (result != 1 && may_retry(result)) return false;

  const unsigned long failure = ERR_peek_error();
  switch (ERR_GET_REASON(failure)) {
    case 0:
    case SSL_R_UNEXPECTED_EOF_WHILE_READING:
      throw Error(Status::network, "").because("it hung up");
    // A server that does not know the key looks for a certificate, and has none.
    case SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM:
    case SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS:
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
    case SSL_R_BINDER_DOES_NOT_VERIFY:
      throw Error(Status::start, "").because("the key is unknown");
    default:
      const char* reason = ERR_reason_error_string(failure);
      throw Error(Status::incompatible, "")
          .because(fmt::format("TLS failed: {}", reason != nullptr ? reason : "no reason"));
  }
}

bool TlsStream::heard() const { return BIO_number_read(SSL_get_rbio(ssl_.get())) > 0; }

std::optional<std::size_t> TlsStream::read(ByteSpan into) {
  ERR_clear_error();
  std::size_t got = 0;
  if (SSL_read_ex(ssl_.get(), into.data(), into.size(), &got) == 1) return got;
  return may_retry(0) ? std::optional<std::size_t>(0) : std::nullopt;
}

std::optional<std::size_t> TlsStream::write(ByteView bytes) {
  ERR_clear_error();
  std::size_t wrote = 0;
  if (SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &wrote) != 1) {
    return may_retry(0) ? std::optional<std::size_t>(0) : std::nullopt;
  }
  must_write_ = false;
  written_under_key_ += wrote;
  if (written_under_key_ >= kBytesPerTrafficKey &&
      SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) {
    written_under_key_ = 0;
  }
  return wrote;
}

void TlsStream::watch(PollSet& set, bool reading, bool writing) const {
  if (reading) set.add(socket_.get());
  if (writing || must_write_) set.add(socket_.get(), POLLOUT);
}

}  // namespace rdcp::launch
