cmake_minimum_required(VERSION 3.20)
project(filters CXX)
find_package(OpenCL REQUIRED)
find_package(GTest REQUIRED)

add_library(filters filters.cpp)
target_compile_definitions(filters
  PUBLIC CL_TARGET_OPENCL_VERSION=120
  PRIVATE KERNEL_FILE="${CMAKE_CURRENT_SOURCE_DIR}/filters.cl")
target_link_libraries(filters PUBLIC OpenCL::OpenCL)

enable_testing()
include(GoogleTest)
add_executable(filters_test filters_test.cpp)
target_link_libraries(filters_test filters GTest::gtest_main)
gtest_discover_tests(filters_test)
