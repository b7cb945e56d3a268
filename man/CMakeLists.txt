# The manual is installed as it is. The target `html` renders it, with mandoc, into html/.
set(pages rdcp.1 rdcp.toml.5 rdcpd.toml.5 rdcp-protocol.7 rdcpd.8)
set(html ${PROJECT_BINARY_DIR}/html)

foreach(page IN LISTS pages)
  string(REGEX MATCH "[0-9]$" section ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  # A reference is linked to the page beside it if there is one, and otherwise to Debian's.
  add_custom_command(
    OUTPUT ${html}/${page}.html
    COMMAND ${CMAKE_COMMAND} -E make_directory ${html}
    COMMAND mandoc -Thtml "-Ios=rdcp ${PROJECT_VERSION}"
            "-Otoc,man=%N.%S.html$<SEMICOLON>https://manpages.debian.org/%N.%S"
            ${page} > ${html}/${page}.html
    DEPENDS ${page}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
  list(APPEND rendered ${html}/${page}.html)
endforeach()
add_custom_target(html DEPENDS ${rendered})
