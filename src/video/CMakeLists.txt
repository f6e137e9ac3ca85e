camshaft_layer(video USES engine)

find_package(yaml-cpp REQUIRED)
# Its target has had a namespace since release 0.8.
target_link_libraries(camshaft_video PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
# The GPU's kernel fuses no multiply with an add, and its twin here must round alike.
target_compile_options(camshaft_video PRIVATE -ffp-contract=off)
