#pragma once

#include "rdcp/session/job_spec.hpp"

namespace rdcp::session {

// The two hosts of an edge.
struct Route {
  const Location& sender;
  const Location& receiver;
};

// The Job of one end of `route`, without its secret.
wire::Job job_for(const JobSpec& spec, const Route& route, bool sends);

// Which end of `route` listens for the lanes, as one of the two is told it.
wire::Rendezvous rendezvous_for(const Route& route, bool sends);

}  // namespace rdcp::session
