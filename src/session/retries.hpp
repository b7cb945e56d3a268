#pragma once

#include <map>

#include "rdcp/session/session.hpp"

namespace rdcp::session {

// Decides whether a group that has failed is started again. It makes no system call.
class Retries {
 public:
  // Why the same command would now do something else than the user asked for.
  struct Hazard {
    const char* cause;
    const char* advice;  // what to do instead
  };

  explicit Retries(const JobSpec& spec) : spec_(spec) {}

  // A host that has restarted may have a bare mount point in the place of a directory. A retry
  // would then mirror an empty source, or move files on to the wrong disk. So these two throw if an
  // earlier try found other directories than the message names.
  void see(const wire::Begin& begin);
  void see(const wire::Ready& ready);

  // Returns the pause before the next try, and tells the user of that. If there is to be none, it
  // makes `failure` what the user should be shown. `began` says that all ends had answered, and
  // `files` and `bytes_done` how far the try came.
  std::optional<Duration> judge(Failure& failure, bool began, const wire::FileTally& files,
                                std::uint64_t bytes_done, Observer& observer);

  std::optional<Hazard> hazard() const;
  void begin_try() { earlier_ = latest_; }

 private:
  // Device numbers are not compared, as they change with a restart.
  struct Landmarks {
    std::map<std::uint64_t, wire::Landmark> sources;
    std::uint64_t destination = 0;
  };

  bool came_further(const wire::FileTally& files, std::uint64_t bytes_done);

  const JobSpec& spec_;
  std::uint32_t fruitless_tries_ = 0;
  std::uint64_t most_files_ = 0;
  std::uint64_t most_bytes_ = 0;
  std::optional<Status> status_of_loss_;
  bool one_empty_directory_ = false;  // was all the source, and may have become the destination
  Landmarks earlier_;
  Landmarks latest_;
};

}  // namespace rdcp::session
