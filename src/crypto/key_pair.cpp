#include "rdcp/crypto/key_pair.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>

#include "rdcp/crypto/openssl.hpp"

namespace rdcp::crypto {
namespace {

using Point = std::array<std::uint8_t, 65>;  // uncompressed, as in SEC 1

}  // namespace

KeyPair::KeyPair() : pair_(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")) {
  require(pair_ != nullptr);
}

std::string KeyPair::public_key() const {
  Point point{};
  require(EVP_PKEY_get_octet_string_param(pair_.get(), OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY,
                                          point.data(), point.size(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(point, ""));
}

std::optional<Key> KeyPair::agree(const std::string& other_public_key) const {
  const Handle<EVP_PKEY, EVP_PKEY_free> other(EVP_PKEY_new());
  const Handle<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(EVP_PKEY_CTX_new(pair_.get(), nullptr));
  require(other && context && EVP_PKEY_copy_parameters(other.get(), pair_.get()) == 1 &&
          EVP_PKEY_derive_init(context.get()) == 1);
  Point point{};
  std::size_t length = 0;
  if (OPENSSL_hexstr2buf_ex(point.data(), point.size(), &length, other_public_key.c_str(), 0) !=
          1 ||
      EVP_PKEY_set1_encoded_public_key(other.get(), point.data(), length) != 1 ||
      EVP_PKEY_derive_set_peer(context.get(), other.get()) != 1) {
    ERR_clear_error();
    return {};
  }
  Key secret{};
  length = secret.size();
  require(EVP_PKEY_derive(context.get(), secret.data(), &length) == 1);
  return secret;
}

}  // namespace rdcp::crypto
