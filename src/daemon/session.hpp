// One connection's process: it gives up its privileges, and is one end of one transfer.
#pragma once

#include <csignal>

#include "access.hpp"
#include "authenticator.hpp"
#include "log.hpp"
#include "rdcp/engine/throttle.hpp"

namespace rdcp::daemon {

// Either signal ends a transfer. SIGTERM and SIGHUP do not, as they may have been sent to every
// process called rdcpd.
constexpr int kStopSignal = SIGINT;
constexpr int kRevokeSignal = SIGUSR1;

struct Session {
  Client client;
  Grant grant;
  config::Site site;
};

void run_session(Session session, engine::Schedule& shared_rate);

}  // namespace rdcp::daemon
