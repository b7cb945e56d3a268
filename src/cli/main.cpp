#include "rdcp/cli/program.hpp"

int main(int argc, char** argv) { return rdcp::cli::run_program({argv + 1, argv + argc}); }
