#include "spool.hpp"

#include <sys/stat.h>

#include "../roles/pipe_source.hpp"
#include "rdcp/transfer/chmod.hpp"

namespace rdcp::engine {
namespace {

Error cannot_spool(const Error& error) {
  return Error(Status::storage, "cannot save standard input in a temporary file")
      .because(error.cause)
      .hint("set TMPDIR to a directory with room for the whole stream");
}

}  // namespace

Spool::Spool(Context& context) : file(open_spill_file()) {
  if (!file) throw cannot_spool(system_error(Status::storage, ""));
  PipeSource input(context);
  input.open();
  for (Bytes data; !(data = input.read(kMiB)).empty();) {
    try {
      fs::write_in_order(file.get(), data);
    } catch (const Error& error) {
      throw cannot_spool(error);
    }
  }
  listing = {.directory = transfer::make_place(nullptr, "/dev"),
             .stamp = fs::stamp_of(fs::status_of(file.get()))};
  listing.entry = {"stdin", wire::Kind::file, listing.stamp.size};
  listing.entry.attributes.mode = transfer::edit_mode(DEFFILEMODE, false, context.job.copy.chmod);
}

}  // namespace rdcp::engine
