#pragma once

#include <array>
#include <atomic>

#include "access.hpp"
#include "log.hpp"
#include "rdcp/engine/end.hpp"
#include "rdcp/fs/export_rules.hpp"

namespace rdcp::daemon {

// Returns the first fields of a line about the transfer that has this process.
LogLine transfer_line(std::string_view event, const Grant& grant, const Address& peer,
                      pid_t process);

// What one transfer's process writes to the log.
class TransferLog : NonCopyable {
 public:
  TransferLog(const Grant& grant, const Address& peer) : grant_(grant), peer_(peer) {}

  // The descriptor must stay open.
  void set_export(int directory) { export_ = directory; }
  void begin(const wire::Job& job, const Strings& sources);
  // Any thread may call this.
  void altered(fs::Alteration alteration, int directory, std::string_view name);
  void end(const engine::Outcome& outcome);

 private:
  LogLine line(std::string_view event) const;

  const Grant& grant_;
  const Address peer_;
  const Time started_ = Clock::now();
  int export_ = -1;
  std::optional<std::string> path_;
  std::array<std::atomic<std::uint64_t>, 4> alterations_{};  // by fs::Alteration
};

}  // namespace rdcp::daemon
