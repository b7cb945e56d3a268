// The options that choose among ports, addresses and partitions, and --doctor and --speed-test.
#include <fmt/format.h>

#include <charconv>

#include "rdcp/base/address.hpp"
#include "rdcp/config/site.hpp"
#include "rdcp/net/partition.hpp"
#include "table.hpp"

namespace rdcp::cli {
namespace {

std::vector<std::string> items_of(Value text) {
  std::vector<std::string> items;
  for (std::size_t at = 0; at <= text.size(); at += items.back().size() + 1) {
    items.push_back(text.substr(at, text.find(',', at) - at));
    if (items.back().empty()) throw bad_value("an item of its list is empty");
  }
  return items;
}

void check_length(std::size_t items) {
  if (items <= wire::FabricOptions::kMaxItems) return;
  throw bad_value(fmt::format("its list may have {} items", wire::FabricOptions::kMaxItems));
}

// Parses decimal, or hexadecimal after 0x as OpenSM and ip(8) write it.
std::optional<unsigned> number_in_either_base(std::string_view text, unsigned most) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (hexadecimal) text.remove_prefix(2);
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, hexadecimal ? 16 : 10);
  if (error != std::errc() || end != text.end() || value > most) return std::nullopt;
  return value;
}

void add_devices(ParsedCommand& parsed, Value text) {
  std::vector<wire::DeviceName>& devices = parsed.lanes.fabric.devices;
  for (const std::string& item : items_of(text)) {
    const std::size_t colon = item.find(':');
    const std::optional<unsigned> port =
        colon == std::string::npos ? 0 : number_in_either_base(item.substr(colon + 1), UINT8_MAX);
    if (colon == 0 || !port || (*port == 0 && colon != std::string::npos)) {
      throw bad_value("each item must be a device, or one with a port from 1 up, as in mlx5_0:1");
    }
    devices.push_back({item.substr(0, colon), *port});
    check_length(devices.size());
  }
}

void add_addresses(ParsedCommand& parsed, Value text) {
  std::vector<std::string>& addresses = parsed.lanes.fabric.addresses;
  for (std::string item : items_of(text)) {
    if (item.starts_with('[') && item.ends_with(']')) item = item.substr(1, item.size() - 2);
    const std::optional<Subnet> subnet = Subnet::parse(item);
    if (!subnet) {
      throw bad_value("each item must be a numeric address, or a subnet such as 192.0.2.0/24");
    }
    if (subnet->base.is_link_local()) throw bad_value("lanes cannot use a link-local address");
    if (std::ranges::count(addresses, item) == 0) addresses.push_back(item);
    check_length(addresses.size());
  }
}

void set_tos(ParsedCommand& parsed, Value text) {
  const std::optional<unsigned> tos = number_in_either_base(text, UINT8_MAX);
  if (!tos) throw bad_value("it must be a number from 0 to 255");
  parsed.lanes.fabric.tos = static_cast<std::uint8_t>(*tos);
}

void set_pkey(ParsedCommand& parsed, Value text) {
  const auto pkey = static_cast<std::uint16_t>(number_in_either_base(text, UINT16_MAX).value_or(0));
  if (net::partition_of(pkey) == 0) {
    throw bad_value("it must be a P_Key such as 0x8001, of 16 bits whose low 15 are not all zero");
  }
  parsed.lanes.fabric.pkey = pkey;
}

}  // namespace

OptionGroup fabric_options() {
  return {
      "The fabric",
      {{0, "doctor", "", "say what RDMA can do here, or on the way to a HOST",
        [](ParsedCommand& parsed, Value) { parsed.doctor = true; }},
       {0, "speed-test", "", "measure the lanes to a HOST, with no disks",
        [](ParsedCommand& parsed, Value) { parsed.speed_test = true; }},
       {0, "rdma-device", "NAME[:PORT],...", "this host's RDMA ports (default: all)", add_devices},
       {0, "lane-address", "ADDRESS,...", "the addresses or subnets that lanes use", add_addresses},
       {0, "port-range", "LOW-HIGH", "the ports that lanes connect to",
        [](ParsedCommand& parsed, Value text) {
          parsed.lanes.fabric.ports = config::parse_port_range(text);
        }},
       {0, "tos", "N", "the type of service, or traffic class, of lanes", set_tos},
       {0, "pkey", "KEY", "the InfiniBand partition, as in 0x8001", set_pkey}}};
}

}  // namespace rdcp::cli
