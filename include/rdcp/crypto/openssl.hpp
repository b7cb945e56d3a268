#pragma once

#include <openssl/err.h>

#include "rdcp/base/error.hpp"

namespace rdcp::crypto {

// Checks a call that fails only if OpenSSL itself is broken, or configured without the algorithm.
inline void require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(Status::start, "OpenSSL failed").because(reason != nullptr ? reason : "no reason");
}

}  // namespace rdcp::crypto
