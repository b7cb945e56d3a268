#include "rdcp/wire/inventory.hpp"

namespace rdcp::wire {

bool Inventory::fits() const {
  constexpr std::size_t kMaxItems = 2048;
  std::size_t items = devices.size();
  for (const Device& device : devices) {
    for (const DevicePort& port : device.ports) {
      items += 1 + port.interfaces.size();
      for (const Interface& interface : port.interfaces) items += interface.addresses.size();
    }
  }
  return items <= kMaxItems && to_bytes(*this).size() <= kMaxBytes;
}

}  // namespace rdcp::wire
