// The parsers that a peer or a user feeds. Each takes any bytes, and may refuse them with an Error.
// Anything else, a broken assertion included, is a fault.
#pragma once

#include <map>
#include <string>

#include "rdcp/base/basics.hpp"

namespace rdcp::fuzz {

using Target = void (*)(ByteView input);

// By the name of each one's folder in corpus/.
const std::map<std::string, Target>& targets();

// False if the input was refused.
bool run(Target target, ByteView input);

}  // namespace rdcp::fuzz
