#include "rdcp/daemon/program.hpp"

int main(int argc, char** argv) { return rdcp::daemon::run_program({argv + 1, argv + argc}); }
