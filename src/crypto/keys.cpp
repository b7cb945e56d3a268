#include "rdcp/crypto/keys.hpp"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <sys/random.h>
#include <xxhash.h>

#include <algorithm>

#include "checksum_avx2.hpp"
#include "rdcp/base/fd.hpp"
#include "rdcp/crypto/openssl.hpp"

namespace rdcp::crypto {
namespace {

OSSL_PARAM octets(const char* name, ByteView bytes) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<std::uint8_t*>(bytes.data()),
                                           bytes.size());
}

}  // namespace

void fill_random(ByteSpan out) {
  if (::getentropy(out.data(), out.size()) != 0) {
    throw system_error(Status::start, "cannot get random bytes");
  }
}

Key derive(const Key& secret, ByteView salt, std::string_view purpose) {
  const Handle<EVP_KDF, EVP_KDF_free> hkdf(EVP_KDF_fetch(nullptr, "HKDF", nullptr));
  require(hkdf != nullptr);
  const Handle<EVP_KDF_CTX, EVP_KDF_CTX_free> context(EVP_KDF_CTX_new(hkdf.get()));
  std::string digest = "SHA256";
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
      octets(OSSL_KDF_PARAM_KEY, secret), octets(OSSL_KDF_PARAM_SALT, salt),
      octets(OSSL_KDF_PARAM_INFO, as_bytes(purpose)), OSSL_PARAM_construct_end()};
  Key key{};
  require(EVP_KDF_derive(context.get(), key.data(), key.size(), parameters.data()) == 1);
  return key;
}

Tag prove(const Key& secret, ByteView salt, std::string_view purpose) {
  Tag tag{};
  std::copy_n(derive(secret, salt, purpose).begin(), tag.size(), tag.begin());
  return tag;
}

bool equal(const Tag& a, const Tag& b) { return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0; }

Tag checksum(ByteView bytes) {
  XXH128_canonical_t canonical;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    checksum_by_avx2(bytes.data(), bytes.size(), &canonical);
    return std::to_array(canonical.digest);
  }
#endif
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::to_array(canonical.digest);
}

}  // namespace rdcp::crypto
