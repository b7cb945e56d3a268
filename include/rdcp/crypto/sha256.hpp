#pragma once

#include <array>
#include <memory>

#include "rdcp/base/basics.hpp"

struct evp_md_ctx_st;

namespace rdcp::crypto {

class Sha256 {
 public:
  Sha256();

  void add(ByteView bytes);
  std::array<std::uint8_t, 32> finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace rdcp::crypto
