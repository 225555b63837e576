#include "core/dtype.h"

#include <array>
#include <ostream>

namespace ortboost {

std::ostream& operator<<(std::ostream& out, DType type) {
  static constexpr std::array kNames = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                        "int16",      "int32",   "int64",  "string", "bool",
                                        "float16",    "float64", "uint32", "uint64", "complex64",
                                        "complex128", "bfloat16"};
  const auto code = static_cast<size_t>(type);
  return code < kNames.size() ? out << kNames[code] : out << "ONNX type " << code;
}

}  // namespace ortboost
