// Messages between the two ends of a pipe: one stream of unknown length, which travels as packs
// whose one extent gives their place in it.
//
//   sender:    PipeOpen, and last PipeEnd
//   receiver:  PipeTaken, Wants for what arrived damaged, and last Finished
#pragma once

#include "rdcp/wire/files.hpp"

namespace rdcp::wire {

// What the sender keeps unacknowledged, and so the most that the receiver holds to reorder.
constexpr std::uint64_t kPipeWindowBytes = 32 * kMiB;

struct PipeOpen {
  static constexpr Type kType = Type::pipe_open;
  bool small = false;                 // it fits the tunnel
  std::optional<std::uint64_t> size;  // if the source is a file; only for showing progress

  void fields(auto& io) { io(small, size); }
};

// This much has been written. The first one says that the destination is open.
struct PipeTaken {
  static constexpr Type kType = Type::pipe_taken;
  std::uint64_t bytes = 0;

  void fields(auto& io) { io(bytes); }
};

struct PipeEnd {
  static constexpr Type kType = Type::pipe_end;
  std::uint64_t bytes = 0;
  Sha256 sum{};  // with --verify

  void fields(auto& io) { io(bytes, sum); }
};

}  // namespace rdcp::wire
