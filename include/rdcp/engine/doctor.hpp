#pragma once

#include "rdcp/wire/inventory.hpp"

namespace rdcp::engine {

// Finds out what this host offers a copy, by trying each facility.
wire::Inventory examine_host();

}  // namespace rdcp::engine
