#include <Python.h>

int linked_libraries();

static PyObject* count(PyObject*, PyObject*) { return PyLong_FromLong(linked_libraries()); }

static PyMethodDef methods[] = {{"linked_libraries", count, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ttnn", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__ttnn() { return PyModule_Create(&module); }
