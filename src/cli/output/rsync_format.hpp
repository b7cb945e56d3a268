// Lines that scripts have learnt to read from rsync. None ends in a newline.
#pragma once

#include "view.hpp"

namespace rdcp::cli {

// As in ">f.st......".
std::string itemized(const wire::Change& change, bool pushes);
// For -v and -i. Empty if rsync would print nothing.
std::string change_line(const wire::Change& change, const Display& display);
std::string listing_line(const wire::Change& entry, const Display& display);
// In the order of a listing: each directory's files, then each subdirectory and all that is in it.
std::string listing_key(const wire::Change& entry);
std::vector<std::string> statistics(const State& state, const Display& display);

}  // namespace rdcp::cli
