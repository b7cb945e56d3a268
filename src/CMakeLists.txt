# One library for each layer. A layer uses only those above it in this file.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(rdcp_${name} STATIC ${sources})
  target_include_directories(rdcp_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(rdcp_${name} PRIVATE -Wconversion -Wshadow -Wnon-virtual-dtor)
  target_link_libraries(rdcp_${name} PUBLIC ${ARGN})
endfunction()

add_layer(base fmt::fmt Threads::Threads)
add_layer(wire rdcp_base)
add_layer(crypto rdcp_wire OpenSSL::Crypto PkgConfig::XXHASH)
add_layer(transfer rdcp_crypto)
add_layer(fs rdcp_transfer PkgConfig::URING)
add_layer(net rdcp_transfer PkgConfig::RDMA)
add_layer(engine rdcp_fs rdcp_net)
add_layer(launch rdcp_engine)
add_layer(cli rdcp_launch cxxopts::cxxopts nlohmann_json::nlohmann_json)

# Where the distribution builds it, this picks xxHash's vector code for the CPU at run time.
check_include_file_cxx(xxh_x86dispatch.h HAVE_XXH_DISPATCH)
if(HAVE_XXH_DISPATCH)
  target_compile_definitions(rdcp_crypto PRIVATE RDCP_XXH_DISPATCH)
endif()

add_executable(rdcp cli/main.cpp)
target_link_libraries(rdcp PRIVATE rdcp_cli)
