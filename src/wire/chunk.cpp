#include "rdcp/wire/chunk.hpp"

#include "rdcp/wire/lanes.hpp"

namespace rdcp::wire {

std::uint64_t ChunkHeader::data_bytes() const {
  std::uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.range.length;
  return bytes;
}

void decode_header(ByteView body, std::size_t payload_bytes, ChunkHeader& header) {
  using Holds = ChunkHeader::Holds;
  header.extents.clear();
  header = {.extents = std::move(header.extents)};
  Decoder decoder(body);
  decoder(header);

  const std::size_t most_extents = header.holds == Holds::pack ? kMaxExtents : 1;
  if (header.holds > Holds::filler || header.window >= kWindowsPerLane || header.extents.empty() ||
      header.extents.size() > most_extents) {
    throw protocol_error("a chunk's header is malformed");
  }
  for (const Extent& extent : header.extents) {
    if (!extent.range.fits_in(kMaxFileBytes) || extent.range.length > kMaxWindowBytes) {
      throw protocol_error("an extent is out of range");
    }
  }
  const bool of_files = header.holds == Holds::pack || header.holds == Holds::part;
  const std::uint64_t bytes = of_files || header.holds == Holds::filler ? header.data_bytes() : 0;
  if (header.compressed ? !of_files || payload_bytes >= bytes : payload_bytes != bytes) {
    throw protocol_error("a chunk's length differs from its header's");
  }
}

}  // namespace rdcp::wire
