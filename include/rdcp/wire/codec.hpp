// The encoder and the bounded decoder for all messages. They do no I/O.
//
// A struct takes part by listing its members: `void fields(auto& io) { io(a, b); }`.
//
//   unsigned, bool, enum   LEB128                signed     zigzag, then LEB128
//   string, Bytes          length, bytes         array      its bytes
//   vector                 count, items          optional   0, or 1 and the value
//   struct                 length, fields
//
// A struct's last fields may be missing, and then keep their defaults. Bytes after its last field
// are an error, so that no end ever ignores an option that it does not know.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "rdcp/base/basics.hpp"
#include "rdcp/base/error.hpp"

namespace rdcp::wire {

// One byte can decode to an item of hundreds, so the frame's size is a poor bound on memory.
constexpr std::size_t kMaxListItems = 4096;

class Encoder {
 public:
  // Appends to `out`.
  explicit Encoder(Bytes& out) : out_(out) {}

  void operator()(const auto&... values) { (put(values), ...); }

 private:
  void put_number(std::uint64_t value);
  void put_raw(ByteView bytes) { out_.insert(out_.end(), bytes.begin(), bytes.end()); }
  // Fills in the byte that was reserved at `at`, making room if the length needs more.
  void finish_struct(std::size_t at);

  void put(const std::string& text) {
    put_number(text.size());
    put_raw(as_bytes(text));
  }
  void put(const Bytes& bytes) {
    put_number(bytes.size());
    put_raw(bytes);
  }
  template <std::size_t N>
  void put(const std::array<std::uint8_t, N>& bytes) {
    put_raw(bytes);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    RDCP_ASSERT(items.size() <= kMaxListItems);
    put_number(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const T& value) {
    if constexpr (std::signed_integral<T>) {
      const auto doubled = static_cast<std::uint64_t>(value) << 1U;
      put_number(value < 0 ? ~doubled : doubled);
    } else if constexpr (std::unsigned_integral<T> || std::is_enum_v<T>) {
      put_number(static_cast<std::uint64_t>(value));
    } else {
      const std::size_t at = out_.size();
      out_.push_back(0);
      const_cast<T&>(value).fields(*this);  // one list of fields serves both directions
      finish_struct(at);
    }
  }

  Bytes& out_;
};

// Throws a protocol error for malformed input. The code that uses an enum must check its range.
class Decoder {
 public:
  explicit Decoder(ByteView in) : in_(in) {}

  void operator()(auto&... values) { ((in_.empty() ? void() : get(values)), ...); }

 private:
  std::uint64_t get_number(std::uint64_t most);
  ByteView get_raw(std::uint64_t size);
  ByteView get_sized() { return get_raw(get_number(in_.size())); }

  void get(std::string& text) { text = as_text(get_sized()); }
  void get(Bytes& bytes) {
    const ByteView view = get_sized();
    bytes.assign(view.begin(), view.end());
  }
  template <std::size_t N>
  void get(std::array<std::uint8_t, N>& bytes) {
    std::copy_n(get_raw(N).begin(), N, bytes.begin());
  }
  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    if (get_number(1) == 1) get(value.emplace());
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    items.resize(get_number(std::min(kMaxListItems, in_.size())));
    for (T& item : items) get(item);
  }
  template <class T>
  void get(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(get_number(std::numeric_limits<std::underlying_type_t<T>>::max()));
    } else if constexpr (std::signed_integral<T>) {
      const std::uint64_t zigzag = get_number(std::numeric_limits<std::make_unsigned_t<T>>::max());
      value = static_cast<T>((zigzag & 1U) != 0 ? ~(zigzag >> 1U) : zigzag >> 1U);
    } else if constexpr (std::unsigned_integral<T>) {
      value = static_cast<T>(get_number(std::numeric_limits<T>::max()));
    } else {
      Decoder inner(get_sized());
      value.fields(inner);
      if (!inner.in_.empty() && !requires { T::kOpenEnded; }) {
        throw protocol_error("a message has a field that is not known");
      }
    }
  }

  ByteView in_;
};

template <class T>
Bytes to_bytes(const T& value) {
  Bytes bytes;
  Encoder encoder(bytes);
  encoder(value);
  return bytes;
}

template <class T>
T from_bytes(ByteView bytes) {
  T value{};
  Decoder decoder(bytes);
  decoder(value);
  return value;
}

}  // namespace rdcp::wire
