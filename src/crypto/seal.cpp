#include "rdcp/crypto/seal.hpp"

#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstring>

#include "rdcp/base/fd.hpp"
#include "rdcp/crypto/openssl.hpp"

namespace rdcp::crypto {

// AES-128-GCM in one direction, under the key that is due at each position.
class Gcm {
 public:
  enum class Part : std::uint8_t { header, payload };

  Gcm(const Key& lane_key, bool sealing) : lane_key_(lane_key), context_(EVP_CIPHER_CTX_new()) {
    require(context_ && EVP_CipherInit_ex(context_.get(), EVP_aes_128_gcm(), nullptr, nullptr,
                                          nullptr, sealing ? 1 : 0) == 1);
  }

  // With no `out`, the input is only authenticated: that is GMAC.
  Tag seal(std::uint64_t position, Part part, ByteView in, std::uint8_t* out) {
    process(position, part, in, out);
    Tag tag{};
    require(finish());
    require(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, sizeof tag, tag.data()) == 1);
    return tag;
  }

  bool open(std::uint64_t position, Part part, ByteView in, std::uint8_t* out, Tag tag) {
    process(position, part, in, out);
    require(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, sizeof tag, tag.data()) == 1);
    return finish();
  }

 private:
  void process(std::uint64_t position, Part part, ByteView in, std::uint8_t* out) {
    if (epoch_ != position / kChunksPerKey) use_epoch(position / kChunksPerKey);
    std::array<std::uint8_t, 12> nonce{static_cast<std::uint8_t>(part)};
    const std::uint64_t counter = htobe64(position);
    std::memcpy(&nonce[4], &counter, sizeof counter);
    require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, nonce.data(), -1) == 1);
    int written = 0;
    require(in.empty() || EVP_CipherUpdate(context_.get(), out, &written, in.data(),
                                           static_cast<int>(in.size())) == 1);
  }

  bool finish() {
    Tag nothing{};  // GCM holds no bytes back
    int written = 0;
    return EVP_CipherFinal_ex(context_.get(), nothing.data(), &written) == 1;
  }

  void use_epoch(std::uint64_t epoch) {
    const Key key = derive(lane_key_, as_bytes(std::to_string(epoch)), "rdcp 1 epoch");
    require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, key.data(), nullptr, -1) == 1);
    epoch_ = epoch;
  }

  Key lane_key_;
  Handle<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_;
  std::optional<std::uint64_t> epoch_;
};

// The portable release has all its algorithms built in. A configuration file could only make it
// load modules that belong to another build of OpenSSL, from a path that anyone may have taken.
void prepare_openssl() {
#ifdef RDCP_PORTABLE
  require(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);
#endif
}

std::future<void> prepare_seals() {
  require(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);  // no cleanup at exit
  return std::async([] { Gcm({}, true).seal(0, Gcm::Part::header, {}, nullptr); });
}

Sealer::Sealer(const Key& lane_key, wire::Seal seal)
    : seal_(seal), gcm_(std::make_unique<Gcm>(lane_key, true)) {}

Sealer::~Sealer() = default;

std::size_t Sealer::seal(ByteView body, ByteView payload, std::uint8_t* ciphertext,
                         ByteSpan header) {
  RDCP_ASSERT(body.size() + kSealBytes <= header.size());
  const std::uint64_t position = position_++;
  std::uint8_t* out = seal_ == wire::Seal::aes_gcm ? ciphertext : nullptr;
  const Tag payload_tag = seal_ == wire::Seal::xxh128
                              ? checksum(payload)
                              : gcm_->seal(position, Gcm::Part::payload, payload, out);
  auto end = std::copy(body.begin(), body.end(), header.begin());
  end = std::copy(payload_tag.begin(), payload_tag.end(), end);
  const Tag header_tag =
      gcm_->seal(position, Gcm::Part::header, header.first(body.size() + sizeof(Tag)), nullptr);
  std::copy(header_tag.begin(), header_tag.end(), end);
  return body.size() + kSealBytes;
}

Opener::Opener(const Key& lane_key, wire::Seal seal)
    : seal_(seal), gcm_(std::make_unique<Gcm>(lane_key, false)) {}

Opener::~Opener() = default;

std::optional<Opener::Header> Opener::open_header(ByteView sealed) {
  if (sealed.size() < kSealBytes) return std::nullopt;
  const ByteView covered = sealed.first(sealed.size() - sizeof(Tag));
  Tag header_tag{};
  std::copy_n(sealed.last(sizeof(Tag)).begin(), sizeof(Tag), header_tag.begin());
  if (!gcm_->open(position_, Gcm::Part::header, covered, nullptr, header_tag)) return std::nullopt;

  Header header{sealed.first(sealed.size() - kSealBytes), {position_++, {}}};
  std::copy_n(covered.last(sizeof(Tag)).begin(), sizeof(Tag), header.payload.tag.begin());
  return header;
}

bool Opener::open_payload(const PayloadSeal& expected, ByteView payload, std::uint8_t* plaintext) {
  if (seal_ == wire::Seal::xxh128) return equal(checksum(payload), expected.tag);
  std::uint8_t* out = seal_ == wire::Seal::aes_gcm ? plaintext : nullptr;
  return gcm_->open(expected.position, Gcm::Part::payload, payload, out, expected.tag);
}

}  // namespace rdcp::crypto
