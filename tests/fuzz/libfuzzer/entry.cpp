// RDCP_FUZZ_TARGET names the target to run.
#include <cstdlib>

#include "fuzz/targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = std::getenv("RDCP_FUZZ_TARGET");
  static const rdcp::fuzz::Target target = rdcp::fuzz::targets().at(name != nullptr ? name : "");
  rdcp::fuzz::run(target, {data, size});
  return 0;
}
