// Taking columns over through Apache Arrow's C data interface, which needs no Arrow library.
#pragma once

#include <string>

#include "trees/encode/chunked_table.h"

namespace ortboost::trees {

// The interface fixes the layout of these three. A null `release` marks one that was handed on.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, child_count;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, buffer_count, child_count;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowStream {
  int (*get_schema)(ArrowStream*, ArrowSchema*);
  int (*get_next)(ArrowStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* private_data;
};

// Arrow hands a table over as an array of structs, which gives its columns if `may_be_table` is
// set. Any other array is one column, and gives no names. Decimals and float16 are converted, and
// all else is read where it lies.
struct ArrowColumns {
  std::vector<std::string> names;
  std::vector<ChunkedColumn> columns;
};

// Takes the array over. The schema stays the caller's.
ArrowColumns ImportArray(const ArrowSchema& schema, ArrowArray& array, bool may_be_table);
// Reads the stream to its end. It stays the caller's.
ArrowColumns ImportStream(ArrowStream& stream, bool may_be_table);

}  // namespace ortboost::trees
