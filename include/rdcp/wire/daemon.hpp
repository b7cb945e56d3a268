// The messages that come before the session on a connection to rdcpd.
//
//   client:  Open, and then its Hello without waiting
//   rdcpd:   its Hello; or Failure, if it refuses; or Exports, if no export was named
#pragma once

#include "rdcp/wire/frame.hpp"

namespace rdcp::wire {

constexpr std::uint16_t kDaemonPort = 7873;

struct Open {
  static constexpr Type kType = Type::open;
  std::string name;     // of an export
  bool writes = false;  // the job will store or remove something there

  void fields(auto& io) { io(name, writes); }
};

struct Exports {
  static constexpr Type kType = Type::exports;
  struct Export {
    std::string name;
    bool writable = false;
    std::string comment;

    void fields(auto& io) { io(name, writable, comment); }
  };
  std::vector<Export> exports;  // those that the key may use

  void fields(auto& io) { io(exports); }
};

}  // namespace rdcp::wire
