#include "rdcp/net/endpoint.hpp"

#include <netdb.h>

#include "rdcp/base/fd.hpp"
#include "rdcp/base/values.hpp"

namespace rdcp::net {

Endpoint Endpoint::parse(const std::string& text, std::uint16_t default_port) {
  const bool bracketed = text.starts_with('[') && text.find(']') != std::string::npos;
  const std::size_t end = bracketed ? text.find(']') + 1 : std::min(text.find(':'), text.size());
  Endpoint endpoint{bracketed ? text.substr(1, end - 2) : text.substr(0, end), default_port};
  if (text.find(':', end + 1) != std::string::npos) {
    throw bad_value("an IPv6 address must be in brackets");
  }
  if (endpoint.host.empty()) throw bad_value("its host is empty");
  if (end == text.size()) return endpoint;
  if (text[end] != ':') throw bad_value("only a colon and a port may follow the brackets");
  try {
    endpoint.port = static_cast<std::uint16_t>(parse_number(text.substr(end + 1), 0, UINT16_MAX));
  } catch (const Error&) {
    throw bad_value("its port must be a number up to 65535");
  }
  return endpoint;
}

std::vector<Address> Endpoint::resolve(std::uint32_t ip_version) const {
  addrinfo hints{};
  hints.ai_family = ip_version == 4 ? AF_INET : ip_version == 6 ? AF_INET6 : AF_UNSPEC;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int failure = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); failure != 0) {
    throw Error(Status::network, "cannot find the address").because(::gai_strerror(failure));
  }
  const Handle<addrinfo, freeaddrinfo> owner(first);
  std::vector<Address> addresses;
  for (const addrinfo* item = first; item != nullptr; item = item->ai_next) {
    addresses.push_back(Address(item->ai_addr).with_port(port));
  }
  return addresses;
}

std::string Endpoint::text() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? '[' + host + ']' : host) + ':' + std::to_string(port);
}

}  // namespace rdcp::net
