// Bootstrapping: where a host has no rdcp of this protocol, the login that was meant to start one
// puts this program there first. rdcp-protocol(7) describes the exchange.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rdcp/base/error.hpp"
#include "rdcp/base/mapping.hpp"
#include "rdcp/wire/stream.hpp"

namespace rdcp::launch {

// The first word of each line that the two sides exchange before rdcp has started.
constexpr std::string_view kBootstrapMark = "rdcp-bootstrap";

struct OwnFile {
  std::string name;  // within the installation, such as "bin/rdcp"
  Mapping content;
  std::string sum;  // its SHA-256, in hexadecimal
};

// Returns this program, and then the libraries that it carries. They are read at the first call.
const std::vector<OwnFile>& own_files();

// Returns the words of a remote command that starts a fitting rdcp, or else asks for one.
std::vector<std::string> bootstrap_command();

// The stream to that command. It passes all bytes on. If the command asks for rdcp, the stream
// sends the files, and then sends again what had been written to it before.
class BootstrapStream final : public wire::Stream {
 public:
  using OnPlaced = std::function<void(const std::string& directory)>;

  BootstrapStream(std::unique_ptr<wire::Stream> login, OnPlaced on_placed)
      : login_(std::move(login)), on_placed_(std::move(on_placed)) {}

  std::optional<std::size_t> read(ByteSpan into) override;
  std::optional<std::size_t> write(ByteView bytes) override;
  void watch(PollSet& set, bool reading, bool writing) const override;

  // Returns true if the host has just taken some of the program.
  bool uploading() const;
  // Says why the host could not be given a working rdcp, if it has said so.
  const std::optional<Error>& failure() const { return failure_; }

 private:
  enum class Stage : std::uint8_t { starting, installing, started };

  void scan(std::string_view text);
  void answer(std::string_view word, const std::string& rest);
  void send_unsent();

  std::unique_ptr<wire::Stream> login_;
  OnPlaced on_placed_;
  Stage stage_ = Stage::starting;
  std::string line_;         // the part of the host's last line that has arrived
  std::string early_bytes_;  // those that were written before rdcp had started
  std::string script_;
  ByteView unsent_;  // within script_, early_bytes_ or one of own_files()
  Time last_upload_;
  std::optional<Error> failure_;
};

}  // namespace rdcp::launch
