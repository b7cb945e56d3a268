#pragma once

#include <cerrno>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>

namespace rdcp {

// The exit status that an error leads to. The numbers are rsync's.
enum class Status : std::uint8_t {
  ok = 0,
  usage = 1,
  incompatible = 2,
  selection = 3,
  start = 5,
  network = 10,
  storage = 11,
  protocol = 12,
  interrupted = 20,
  partial = 23,
  vanished = 24,
  delete_limit = 25,
  timeout = 30,
};

// Returns true if the job dealt with every entry, though perhaps not successfully.
inline bool ran_to_the_end(Status status) {
  return status == Status::ok || status == Status::partial || status == Status::vanished ||
         status == Status::delete_limit;
}

// As in rsync, a failure outranks a file that vanished, and that outranks --max-delete.
inline Status worse_status(Status a, Status b) {
  return a == Status::ok || (b != Status::ok && b < a) ? b : a;
}

// The one error type. It is thrown, stored and sent to the Coordinator, which adds the host and
// prints it. With Status::ok it is a notice. Its text is raw: whoever prints it escapes it.
struct Error : std::exception {
  Error() = default;
  Error(Status leads_to, std::string what_failed)
      : status(leads_to), operation(std::move(what_failed)) {}

  Error on(std::string name) &&;
  Error because(std::string reason) &&;
  Error because(int error_number) &&;
  Error hint(std::string advice) &&;

  // Returns text such as `cannot open "a/b": Permission denied`, without the remedy.
  std::string message() const;
  // The text to give as the cause of another error that wraps this one.
  std::string as_cause() const { return operation.empty() ? cause : message(); }
  const char* what() const noexcept override { return operation.c_str(); }
  void fields(auto& io) { io(status, operation, path, cause, remedy); }

  Status status = Status::ok;
  std::string operation;
  std::string path;
  std::string cause;
  std::string remedy;
  int number = 0;  // errno; it differs between architectures, so only `cause` is sent
};

// The end of every remedy that counts on resuming. The client replaces it where to run the
// command again would do harm.
inline constexpr const char* kRunAgain = "the same command will finish the job";
inline constexpr const char* kMoreMemory = "raise the limits on memory, ulimit -v and ulimit -l";

// Describes the system call that has just failed. The operation is a literal, so that no
// allocation can overwrite errno first.
Error system_error(Status status, const char* operation);

Error protocol_error(std::string cause);

// Converts the current exception to an Error. Call it inside a catch block.
Error current_error();

}  // namespace rdcp
