#include <Python.h>

#include <cstdint>

// The ttnn wheel lacks the header for these two, so they are declared here.
namespace tt::tt_metal {
enum class DataType { BFLOAT16 = 0, FLOAT32 = 1 };
std::uint32_t tile_size(DataType type);
}  // namespace tt::tt_metal

using tt::tt_metal::DataType;

static PyObject* tile_bytes(PyObject*, PyObject*) {
    return Py_BuildValue(
        "{sIsI}",
        "bfloat16", tt::tt_metal::tile_size(DataType::BFLOAT16),
        "float32", tt::tt_metal::tile_size(DataType::FLOAT32));
}

static PyMethodDef methods[] = {{"tile_bytes", tile_bytes, METH_NOARGS, "Return the size of a tile by data type."}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tt_tiles", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_tt_tiles() { return PyModule_Create(&definition); }
