#include "rdcp/wire/codec.hpp"

namespace rdcp::wire {

void Encoder::put_number(std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out_.push_back(static_cast<std::uint8_t>(value | 0x80U));
  out_.push_back(static_cast<std::uint8_t>(value));
}

void Encoder::finish_struct(std::size_t at) {
  std::size_t length = out_.size() - at - 1;
  for (; length >= 0x80; length >>= 7U) {
    out_[at++] = static_cast<std::uint8_t>(length | 0x80U);
    out_.insert(out_.begin() + static_cast<std::ptrdiff_t>(at), 0);
  }
  out_[at] = static_cast<std::uint8_t>(length);
}

std::uint64_t Decoder::get_number(std::uint64_t most) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const std::uint8_t byte = get_raw(1).front();
    const std::uint64_t bits = byte & 0x7FU;
    if ((bits << shift) >> shift != bits) break;
    value |= bits << shift;
    if (value > most) break;
    if (byte < 0x80) return value;
  }
  throw protocol_error("a number in a message is out of range");
}

ByteView Decoder::get_raw(std::uint64_t size) {
  if (size > in_.size()) throw protocol_error("a message is cut short");
  const ByteView taken = in_.first(size);
  in_ = in_.subspan(size);
  return taken;
}

}  // namespace rdcp::wire
