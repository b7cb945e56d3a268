#pragma once

#include "../context.hpp"

namespace rdcp::engine {

// Where a pipe starts: standard input, or the one file that goes to standard output. The file pool
// calls it, one task at a time. Whatever it throws stops the transfer.
class PipeSource : NonCopyable {
 public:
  explicit PipeSource(Context& context) : context_(context) {}

  // Returns the size, if the source is a regular file.
  std::optional<std::uint64_t> open();
  // Returns fewer than `most` bytes only at the end. It throws there if the file has changed.
  Bytes read(std::size_t most);

 private:
  void open_file(const std::string& operand);
  int fd() const;

  Context& context_;
  transfer::PlacePtr place_ = transfer::make_place(nullptr, "standard input");
  Fd file_;
  std::optional<transfer::Stamp> stamp_;
  bool at_end_ = false;
};

}  // namespace rdcp::engine
