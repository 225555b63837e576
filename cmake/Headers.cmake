# Defines the target ortboost_headers: the header-only libraries that fetch_headers.py lists.

set(ORTBOOST_HEADERS_PREFIX "$ENV{ORTBOOST_HEADERS_PREFIX}" CACHE PATH
    "A prefix whose include/ holds the headers that fetch_headers.py lists. Empty: download them")

set(headers_prefix "${ORTBOOST_HEADERS_PREFIX}")
if(NOT headers_prefix)
  file(SHA256 "${CMAKE_CURRENT_LIST_DIR}/fetch_headers.py" pins)
  set(headers_prefix "${PROJECT_BINARY_DIR}/headers")
  if(NOT EXISTS "${headers_prefix}/${pins}")
    find_package(Python COMPONENTS Interpreter)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/fetch_headers.py" "${headers_prefix}"
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR
        "Could not download the headers from conda-forge, which needs Python with py-rattler. "
        "To build offline, set ORTBOOST_HEADERS_PREFIX to a prefix that holds them, such as one "
        "made by: micromamba create --no-deps -p PREFIX -c conda-forge "
        "'onnxruntime-cpp=1.20.1=*cpu' libhwy=1.4.0 doctest fast_float flatbuffers nlohmann_json "
        "rapidjson")
    endif()
    file(TOUCH "${headers_prefix}/${pins}")
  endif()
endif()

add_library(ortboost_headers INTERFACE)
target_include_directories(ortboost_headers SYSTEM INTERFACE "${headers_prefix}/include")
