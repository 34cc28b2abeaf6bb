# libhone, compiled once and linked twice: hone_shared for users, hone_static for the command and the tests.
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
find_path(STB_INCLUDE_DIR stb/stb_easy_font.h)
if(NOT XXHASH_INCLUDE_DIR OR NOT STB_INCLUDE_DIR)
  message(FATAL_ERROR "hone needs the headers of xxHash and stb, from the packages libxxhash-dev and libstb-dev")
endif()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
include(cmake/kernels.cmake)

# What code that reaches inside the library is compiled with.
add_library(hone_internals INTERFACE)
target_include_directories(hone_internals INTERFACE include src)
target_compile_definitions(hone_internals INTERFACE HONE_VERSION="${PROJECT_VERSION}")

add_library(hone_objects OBJECT ${library_sources})
target_include_directories(hone_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${STB_INCLUDE_DIR})
set_source_files_properties(src/stream/module.c PROPERTIES
  COMPILE_DEFINITIONS HONE_LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}")
# Loading an engine plans it again, and must arrive at the saved kernels on any processor. Arm's compilers would
# otherwise fuse the products and sums of the cost models.
file(GLOB planning_sources CONFIGURE_DEPENDS src/graph/*.c src/plan/*.c src/cuda/*.c)
set_source_files_properties(${planning_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_link_libraries(hone_objects PRIVATE hone_internals Threads::Threads)
set(system_libraries m Threads::Threads ${CMAKE_DL_LIBS})

add_library(hone_static STATIC $<TARGET_OBJECTS:hone_objects>)
target_include_directories(hone_static INTERFACE include)
target_link_libraries(hone_static PUBLIC ${system_libraries})

# Symbols are hidden unless a public header marks them HONE_API.
add_library(hone_shared SHARED $<TARGET_OBJECTS:hone_objects>)
add_library(hone::hone ALIAS hone_shared)
target_include_directories(hone_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(hone_shared PRIVATE ${system_libraries})
set_target_properties(hone_shared PROPERTIES
  OUTPUT_NAME hone EXPORT_NAME hone VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT HONE_SANITIZE) # clang leaves the sanitizers' own symbols for the program to supply
  target_link_options(hone_shared PRIVATE LINKER:--no-undefined)
endif()
