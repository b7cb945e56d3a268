#pragma once

#include <functional>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/transfer/destination.hpp"

namespace rdcp::fs {

// Throws an Error without a path, also if the file ends too soon.
wire::Sha256 digest_of(int fd, Range range, const std::function<void()>& on_progress);

wire::Digest digest_of(const transfer::CopyRange& copy, DirectoryCache& directories,
                       const Progress& progress);

}  // namespace rdcp::fs
