#pragma once

#include <bit>
#include <cstdint>

#include "rdcp/base/basics.hpp"
#include "rdcp/base/error.hpp"

namespace rdcp::transfer {

// A bit mask of the receiver's slots that the sender may fill. The receiver keeps the same record
// as the sender, and so notices a sender that fills a slot without a credit.
class Credits {
 public:
  explicit Credits(std::uint32_t slots) : all_((std::uint64_t{1} << slots) - 1) {}

  std::uint32_t all() const { return static_cast<std::uint32_t>(all_); }
  bool any() const { return held_ != 0; }

  void grant(std::uint32_t slots) {
    if ((slots & held_) != 0 || (slots & ~all_) != 0) {
      throw protocol_error("a credit was returned twice, or for no slot");
    }
    held_ |= slots;
  }

  // Picks the lowest slot, which is the most likely to be in the CPU's cache still.
  std::uint32_t spend_any() {
    RDCP_ASSERT(any());
    const auto slot = static_cast<std::uint32_t>(std::countr_zero(held_));
    spend(slot);
    return slot;
  }

  void spend(std::uint32_t slot) {
    if (slot >= 32 || (held_ >> slot & 1U) == 0) {
      throw protocol_error("a slot was filled without a credit");
    }
    held_ &= ~(1U << slot);
  }

 private:
  std::uint64_t all_;
  std::uint32_t held_ = 0;
};

}  // namespace rdcp::transfer
