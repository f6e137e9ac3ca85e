# Writes OUTPUT, a C++ file that defines page_template(): FOLDER's page.html, with its style sheet and scripts inside it.

file(READ ${FOLDER}/page.html page)
file(GLOB parts RELATIVE ${FOLDER} ${FOLDER}/*.css ${FOLDER}/*.js)
foreach(name IN LISTS parts)
  file(READ ${FOLDER}/${name} text)
  string(REPLACE "<link rel=\"stylesheet\" href=\"${name}\">" "<style>\n${text}</style>" page "${page}")
  string(REPLACE "<script src=\"${name}\">" "<script>\n${text}" page "${page}")
endforeach()

file(WRITE ${OUTPUT} "#include <string_view>

namespace camshaft::cli {
std::string_view page_template() { return R\"page(${page})page\"; }
}
")
