#include "rdcp/base/address.hpp"

#include <arpa/inet.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

namespace rdcp {

Address::Address(const sockaddr* address) {
  std::memcpy(&storage_, address,
              address->sa_family == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6);
}

std::optional<Address> Address::parse(const std::string& text) {
  Address address;
  if (::inet_pton(AF_INET, text.c_str(), &address.storage_.v4.sin_addr) == 1) {
    address.storage_.v4.sin_family = AF_INET;
  } else if (::inet_pton(AF_INET6, text.c_str(), &address.storage_.v6.sin6_addr) == 1) {
    address.storage_.v6.sin6_family = AF_INET6;
  } else {
    return std::nullopt;
  }
  return address;
}

std::string_view Address::bytes() const {
  if (family() == AF_INET) {
    return {reinterpret_cast<const char*>(&storage_.v4.sin_addr), sizeof(in_addr)};
  }
  return {reinterpret_cast<const char*>(&storage_.v6.sin6_addr), sizeof(in6_addr)};
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(family(), bytes().data(), text.data(), text.size());
  return text.data();
}

std::uint16_t Address::port() const {
  return ntohs(family() == AF_INET ? storage_.v4.sin_port : storage_.v6.sin6_port);
}

Address Address::with_port(std::uint16_t port) const {
  Address copy = *this;
  (family() == AF_INET ? copy.storage_.v4.sin_port : copy.storage_.v6.sin6_port) = htons(port);
  return copy;
}

bool Address::is_loopback() const {
  return family() == AF_INET ? bytes().front() == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
}

bool Address::is_link_local() const {
  return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&storage_.v6.sin6_addr);
}

std::uint32_t Address::mask_bits() const {
  int bits = 0;
  for (const char byte : bytes()) bits += std::popcount(static_cast<std::uint8_t>(byte));
  return static_cast<std::uint32_t>(bits);
}

bool Address::shares_prefix(const Address& other, std::uint32_t bits) const {
  if (family() != other.family()) return false;
  std::uint32_t same = 0;
  for (std::size_t at = 0; at < bytes().size() && same == 8 * at; ++at) {
    const auto differing = static_cast<std::uint8_t>(bytes()[at] ^ other.bytes()[at]);
    same += static_cast<std::uint32_t>(std::countl_zero(differing));
  }
  return same >= bits;
}

std::optional<Subnet> Subnet::parse(const std::string& text) {
  const std::size_t slash = text.find('/');
  const std::optional<Address> base = Address::parse(text.substr(0, slash));
  if (!base) return std::nullopt;
  const std::uint32_t most = base->family() == AF_INET ? 32 : 128;
  Subnet subnet{*base, most};
  if (slash == std::string::npos) return subnet;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + slash + 1, last, subnet.bits);
  if (error != std::errc() || end != last || subnet.bits > most) return std::nullopt;
  return subnet;
}

}  // namespace rdcp
