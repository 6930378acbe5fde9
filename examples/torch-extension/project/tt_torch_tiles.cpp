#include <torch/csrc/utils/pybind.h>
#include <torch/version.h>

#include <cstdint>

// The ttnn wheel lacks the header for these two, so they are declared here.
namespace tt::tt_metal {
enum class DataType { BFLOAT16 = 0, FLOAT32 = 1 };
std::uint32_t tile_size(DataType type);
}  // namespace tt::tt_metal

using tt::tt_metal::DataType;

static std::int64_t tiled_bytes(const at::Tensor& matrix) {
    DataType type = matrix.scalar_type() == at::kFloat ? DataType::FLOAT32 : DataType::BFLOAT16;
    std::int64_t rows = (matrix.size(0) + 31) / 32;
    std::int64_t columns = (matrix.size(1) + 31) / 32;
    return rows * columns * tt::tt_metal::tile_size(type);
}

PYBIND11_MODULE(tt_torch_tiles, module) {
    module.def("tiled_bytes", &tiled_bytes, "Return the size of a matrix as tiles of 32 by 32.");
    module.attr("compiled_against") = TORCH_VERSION;
}
