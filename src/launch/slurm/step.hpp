#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <variant>

#include "../child.hpp"
#include "task_listener.hpp"

namespace rdcp::launch {

// Runs srun, on a thread of its own, and holds each task's call until it is claimed.
//
// If srun cannot start one task it ends them all, and some may just have called. So calls are held
// until every task has started, and a step that fails is tried once more with the nodes that are
// alive.
class Step : NonCopyable {
 public:
  explicit Step(StepRequest request);
  ~Step();

  // Returns the node's connection, or null while its task may still call. Throws if it never will.
  std::unique_ptr<TlsStream> claim(const std::string& node);
  // Returns the lines that srun and its tasks have written to standard error.
  std::vector<std::string> take_messages();

 private:
  using TaskCall = std::variant<std::unique_ptr<TlsStream>, Error>;
  using TaskCalls = std::map<std::string, TaskCall>;

  void run();
  // If srun exits before any call is published, returns the nodes that it reached.
  std::optional<std::set<std::string>> run_srun(const std::vector<std::string>& nodes);
  Error explain_exit(int status) const;
  std::set<std::string> nodes_still_in_job();
  void publish(TaskCalls calls);
  void queue_messages(std::vector<std::string> lines);

  const StepRequest request_;
  std::mutex mutex_;
  TaskCalls calls_;
  std::optional<Error> final_error_;
  std::vector<std::string> messages_;
  std::atomic<bool> closing_ = false;
  Doorbell bell_;
  std::thread thread_;
};

}  // namespace rdcp::launch
