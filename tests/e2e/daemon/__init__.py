"""rdcpd, and rdcp through it."""
