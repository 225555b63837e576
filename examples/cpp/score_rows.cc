// Scores rows with a rewritten model, through ONNX Runtime's C++ API and without Python:
//
//   score_rows model.fast.onnx < rows.txt
//
// The model takes one float matrix. For each row, the program prints that row of the model's last
// output, which must be floats too: a regressor's values, or a classifier's probabilities.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

void ScoreRows(const char* model_path) {
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(ORTBOOST_LIBRARY);  // The only line that is about ortboost.
  Ort::Session session(environment, model_path, options);

  std::vector<float> cells;
  for (std::string word; std::cin >> word;) cells.push_back(std::stof(word));
  const auto declared = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  const auto count = static_cast<int64_t>(cells.size());
  if (declared.size() != 2 || declared[1] < 1 || count == 0 || count % declared[1] != 0) {
    throw std::runtime_error("the numbers do not fill whole rows of the model's input");
  }
  const std::array<int64_t, 2> shape = {count / declared[1], declared[1]};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input =
      Ort::Value::CreateTensor(memory, cells.data(), cells.size(), shape.data(), shape.size());

  const Ort::AllocatorWithDefaultOptions allocator;
  const auto input_name = session.GetInputNameAllocated(0, allocator);
  const auto output_name = session.GetOutputNameAllocated(session.GetOutputCount() - 1, allocator);
  const std::array<const char*, 1> inputs = {input_name.get()}, outputs = {output_name.get()};
  const auto results = session.Run(Ort::RunOptions(), inputs.data(), &input, 1, outputs.data(), 1);

  const auto found = results[0].GetTensorTypeAndShapeInfo();
  if (found.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
    throw std::runtime_error("the model's last output is not a float tensor");
  }
  const float* scores = results[0].GetTensorData<float>();
  const size_t columns = found.GetElementCount() / shape[0];
  for (size_t i = 0; i < found.GetElementCount(); ++i) {
    std::printf("%.9g%c", scores[i], (i + 1) % columns ? ' ' : '\n');
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: score_rows MODEL < ROWS\n";
    return 2;
  }
  try {
    ScoreRows(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
