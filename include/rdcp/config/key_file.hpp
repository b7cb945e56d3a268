// The key that a client shares with rdcpd: 64 hexadecimal digits, in a file that only its owner may
// read.
#pragma once

#include <string>

#include "rdcp/crypto/keys.hpp"

namespace rdcp::config {

// Its errors have Status::start, and never show any of the file's content.
crypto::Key read_key_file(const std::string& path);

// Creates the parent directories too, and fails if the file exists.
void create_key_file(const std::string& path);

}  // namespace rdcp::config
