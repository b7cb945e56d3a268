// The vocabulary that every layer shares: bytes, time and assertions.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace rdcp {

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;
using ByteSpan = std::span<std::uint8_t>;

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kMiB = 1024 * kKiB;

// Satisfies O_DIRECT on every device with sectors of up to 4 KiB.
constexpr std::uint64_t kBlockBytes = 4 * kKiB;

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value - value % unit;
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return round_down(value + unit - 1, unit);
}

inline ByteView as_bytes(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}
inline std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A span of a file.
struct Range {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  std::uint64_t end() const { return offset + length; }
  // This cannot overflow, whatever values a peer has sent.
  bool fits_in(std::uint64_t size) const { return offset <= size && length <= size - offset; }
  bool operator==(const Range&) const = default;
  void fields(auto& io) { io(offset, length); }
};

// A base class that forbids copying and moving, for objects that other objects point to.
class NonCopyable {
 public:
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;

 protected:
  NonCopyable() = default;
  ~NonCopyable() = default;
};

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace rdcp

// Guards our own logic, in every build. Input from a peer or a user gets an Error instead.
#define RDCP_ASSERT(condition) \
  ((condition) ? void() : ::rdcp::assertion_failed(#condition, __FILE__, __LINE__))
