#pragma once

#include <functional>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/transfer/destination.hpp"

namespace rdcp::fs {

// Throws an Error without a path if a read fails, or if the file ends before the range does.
wire::Sha256 digest_of(int fd, Range range, const std::function<void()>& on_progress);

wire::Digest digest_of(const transfer::CopyRange& copy, DirectoryCache& directories,
                       const Progress& progress);

}  // namespace rdcp::fs
