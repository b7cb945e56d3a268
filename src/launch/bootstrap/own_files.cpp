#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "bootstrap.hpp"
#include "rdcp/crypto/sha256.hpp"
#include "rdcp/fs/status.hpp"

namespace rdcp::launch {
namespace {

// It still leads to the running program after an upgrade has replaced the file.
constexpr const char* kOwnProgram = "/proc/self/exe";

OwnFile read_own_file(std::string name, const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    throw system_error(Status::start, "cannot read")
        .on(path)
        .hint(
            "rdcp sends this file to a host that lacks rdcp; keep bin/ and lib/ together, or give "
            "--no-bootstrap");
  }
  const auto size = static_cast<std::uint64_t>(fs::cached_status_of(file.get()).st_size);
  Mapping content = Mapping::of_file(file.get(), {0, size}, Mapping::Access::read);
  crypto::Sha256 hash;
  hash.add(content.bytes());
  return {std::move(name), std::move(content), fmt::format("{:02x}", fmt::join(hash.finish(), ""))};
}

}  // namespace

const OwnFile& own_program() {
  static const OwnFile program = read_own_file("bin/rdcp", kOwnProgram);
  return program;
}

const std::vector<const OwnFile*>& own_files() {
#ifdef RDCP_CARRIED_LIBRARY
  constexpr const char* kName = "lib/rdcp/" RDCP_CARRIED_LIBRARY;
  static const OwnFile library = read_own_file(
      kName, std::filesystem::read_symlink(kOwnProgram).parent_path().parent_path() / kName);
  static const std::vector<const OwnFile*> files{&own_program(), &library};
#else
  static const std::vector<const OwnFile*> files{&own_program()};
#endif
  return files;
}

}  // namespace rdcp::launch
