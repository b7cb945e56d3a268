#pragma once

#include "rdcp/wire/inventory.hpp"

namespace rdcp::engine {

// What this host has for a copy, found by trying it.
wire::Inventory examine_host();

}  // namespace rdcp::engine
