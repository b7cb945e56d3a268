#pragma once

#include "../context.hpp"

namespace rdcp::engine {

// Standard input, saved in a nameless temporary file. A broadcast needs that, because a node that
// comes late, or comes back, asks for the data from its start.
struct Spool {
  // Reads standard input to its end. Call it in the file pool.
  explicit Spool(Context& context);

  Fd file;
  transfer::Found listing;  // the one entry of the transfer
};

}  // namespace rdcp::engine
