#include "rdcp/base/error.hpp"

#include <cstdio>
#include <cstdlib>
#include <new>
#include <system_error>

#include "rdcp/base/basics.hpp"

namespace rdcp {

Error Error::on(std::string name) && {
  path = std::move(name);
  return std::move(*this);
}

Error Error::because(std::string reason) && {
  cause = std::move(reason);
  return std::move(*this);
}

Error Error::because(int error_number) && {
  number = error_number;
  cause = std::generic_category().message(error_number);
  if (number == EMFILE) remedy = "raise the limit on open files, ulimit -n, or use fewer --lanes";
  if (number == ENOMEM) remedy = kMoreMemory;
  // When they cannot start a thread, std::thread gives EAGAIN and io_uring gives ECANCELED.
  if (number == EAGAIN || number == ECANCELED) {
    remedy = "if threads or memory are limited, raise ulimit -u or ulimit -v";
  }
  return std::move(*this);
}

Error Error::hint(std::string advice) && {
  remedy = std::move(advice);
  return std::move(*this);
}

std::string Error::message() const {
  std::string text = operation;
  if (!path.empty()) text += " \"" + path + '"';
  if (!cause.empty()) text += ": " + cause;
  return text;
}

Error system_error(Status status, const char* operation) {
  const int number = errno;
  return Error(status, operation).because(number);
}

Error protocol_error(std::string cause) {
  return Error(Status::protocol, "the other end broke the protocol").because(std::move(cause));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(Status::storage, "cannot allocate memory").hint(kMoreMemory);
  } catch (const std::system_error& failure) {
    return Error(Status::storage, "cannot start a thread").because(failure.code().value());
  } catch (const std::exception& other) {
    return Error(Status::storage, "cannot go on").because(other.what());
  }
}

void assertion_failed(const char* condition, const char* file, int line) {
  (void)std::fprintf(stderr, "rdcp: internal error at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace rdcp
