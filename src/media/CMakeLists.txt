camshaft_layer(media USES base)

find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
target_include_directories(camshaft_media SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR})
target_link_libraries(camshaft_media PRIVATE JPEG::JPEG PNG::PNG ${MINIZIP_LIBRARY})
