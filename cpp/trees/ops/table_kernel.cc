#include "trees/ops/table_kernel.h"

#include "core/error.h"
#include "trees/encode/encoder.h"

namespace ortboost::trees {
namespace {

constexpr size_t kFirstColumnInput = 1;  // The stored model comes before it.

CellType CellTypeOf(DType type) {
  if (type == DType::kFloat32) return CellType::kFloat32;
  if (type == DType::kFloat64) return CellType::kFloat64;
  if (type == DType::kInt32) return CellType::kInt32;
  if (type == DType::kInt64) return CellType::kInt64;
  if (type == DType::kBool || type == DType::kUint8) return CellType::kUint8;
  Require(type == DType::kString,
          "a column must be float32, float64, int32, int64, uint8, bool or string, not ", type);
  return CellType::kText64;
}

DType NumberType(const Model& model, const NodeInfo& node, bool is_bare_matrix) {
  std::vector<ColumnView> inputs;
  for (size_t i = kFirstColumnInput; i < node.InputCount(); ++i) {
    inputs.push_back({CellTypeOf(node.InputType(i))});
  }
  if (is_bare_matrix) {
    Require(inputs.size() == 1, "a bare matrix is one input, not ", inputs.size());
    return node.InputType(kFirstColumnInput);
  }
  // The inputs' widths are not known yet. Unless each is one column, any may hold numbers.
  static const Columns kAllNumbers;
  const bool is_by_column = inputs.size() == model.column_count();
  return CommonType(is_by_column ? model.columns() : kAllNumbers, {inputs, 0});
}

}  // namespace

TableInputs::TableInputs(const Model& model, const NodeInfo& node)
    : is_bare_matrix_(node.Int("bare_matrix") == 1),
      declares_columns_(!model.columns().inputs.empty()),
      column_count_(model.column_count()),
      number_type_(NumberType(model, node, is_bare_matrix_)) {}

TableInputs::Held TableInputs::Read(const RunContext& context) const {
  std::list<Strings> strings;
  std::vector<ColumnView> columns;
  columns.reserve(column_count_);
  int64_t rows = 0;
  for (size_t i = kFirstColumnInput, count = context.InputCount(); i < count; ++i) {
    const TensorView input = context.Input(i);
    if (i == kFirstColumnInput && !input.shape.empty()) rows = input.shape[0];
    Require((input.shape.size() == 1 || input.shape.size() == 2) && input.shape[0] == rows,
            "input ", i, " has the shape ", input.shape, ", and not one or several columns of ",
            rows, " rows");
    const int64_t width = input.shape.size() == 1 ? 1 : input.shape[1];
    const size_t wanted = std::min(size_t(width), column_count_ - columns.size());
    Require(wanted == size_t(width) || !declares_columns_, "the model takes ", column_count_,
            " columns, but the inputs have more");
    ColumnView column{CellTypeOf(input.type), input.data, width};
    if (input.type == DType::kString) {
      Strings& held = strings.emplace_back(Strings{context.InputStrings(i), nullptr});
      held.buffer = held.content.characters.data();
      column.data = held.content.offsets.data();
      column.buffers = &held.buffer;
    }
    for (; column.offset < wanted; ++column.offset) columns.push_back(column);
  }
  RequireColumns(column_count_, columns.size());
  const Table table{columns, size_t(rows), is_bare_matrix_};
  return {table, std::move(columns), std::move(strings)};
}

TableKernel::TableKernel(const Model& model, const NodeInfo& node, DType score_type, Method method)
    : inputs_(model, node),
      predictor_(model, inputs_.number_type(), method),
      outputs_(model, score_type) {}

void TableKernel::Run(const RunContext& context) const {
  const TableInputs::Held input = inputs_.Read(context);
  predictor_.Run(input.table, outputs_.Allocate(input.table.rows, context), context);
}

}  // namespace ortboost::trees
