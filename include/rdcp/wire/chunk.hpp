// The header of a chunk. It travels on a lane, sealed, apart from the payload.
#pragma once

#include "rdcp/wire/files.hpp"

namespace rdcp::wire {

// The most extents in a chunk, and the most files that a thread of the file pool takes at a time.
constexpr std::size_t kMaxExtents = 64;

struct ChunkHeader {
  enum class Holds : std::uint8_t {
    pack,          // whole small files, end to end
    part,          // one extent of a large file
    window_open,   // no payload: asks for a window onto the one extent
    window_part,   // one extent, whose payload went straight into the window
    window_close,  // no payload: nothing more will be written to the window
    hole,          // no payload: the one extent is all zeros
    filler,        // speed test data: the one extent gives its length, and belongs to no file
  };
  Holds holds{};
  std::vector<Extent> extents;
  std::uint32_t window = 0;   // which of the lane's windows
  bool from_mapping = false;  // the source may have changed between the seal and the NIC's read
  bool compressed = false;    // the payload of a pack or a part is a zstd frame of its data
  std::vector<Sha256> sums;   // in a broadcast: the origin's digest of each piece

  void fields(auto& io) { io(holds, extents, window, from_mapping, compressed, sums); }
  std::uint64_t data_bytes() const;
};

// Decodes into `header`, reusing its storage. Throws unless the extents add up to `payload_bytes`,
// or to more than that if the payload is compressed.
void decode_header(ByteView body, std::size_t payload_bytes, ChunkHeader& header);

}  // namespace rdcp::wire
