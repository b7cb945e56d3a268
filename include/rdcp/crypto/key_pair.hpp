#pragma once

#include <openssl/evp.h>

#include <string>

#include "rdcp/base/fd.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::crypto {

// A fresh key pair, with which two parties agree on a secret over a channel that others can read
// but not write. It is ECDH on P-256, which FIPS mode allows.
class KeyPair {
 public:
  KeyPair();

  // Returns the public key in hexadecimal.
  std::string public_key() const;
  // Returns the shared secret, or nothing if the argument is not a valid public key.
  std::optional<Key> agree(const std::string& other_public_key) const;

 private:
  Handle<EVP_PKEY, EVP_PKEY_free> pair_;
};

}  // namespace rdcp::crypto
