#include "rdcp/base/library.hpp"

#include <dlfcn.h>

#include "rdcp/base/error.hpp"

namespace rdcp {
namespace {

void* loaded(void* result) {
  if (result != nullptr) return result;
  const char* reason = ::dlerror();
  throw Error(Status::start, "").because(reason != nullptr ? reason : "a symbol has no address");
}

}  // namespace

Library::Library(const char* soname) : handle_(loaded(::dlopen(soname, RTLD_NOW))) {}

void* Library::find(const char* symbol, const char* version) const {
  return loaded(version != nullptr ? ::dlvsym(handle_, symbol, version) : ::dlsym(handle_, symbol));
}

}  // namespace rdcp
