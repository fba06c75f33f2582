/* A hand-written extension: the least that a call can cost in Python. MODULE names it; RELEASE says whether it
   releases the GIL. */
#include <Python.h>

#include "bench.h"
void map_in_c(void);

#if RELEASE
#define CALL(call) Py_BEGIN_ALLOW_THREADS call; Py_END_ALLOW_THREADS
#else
#define CALL(call) call
#endif

#define GLUE(name, count, convert, call, result)                                        \
    static PyObject *glue_##name(PyObject *self, PyObject *const *args, Py_ssize_t given) { \
        if (given != count) return PyErr_Format(PyExc_TypeError, "wrong count");        \
        convert;                                                                        \
        CALL(call);                                                                     \
        return result;                                                                  \
    }
#define INT(name, i) long name = PyLong_AsLong(args[i]); if (name == -1 && PyErr_Occurred()) return NULL;
#define REAL(name, i) double name = PyFloat_AsDouble(args[i]); if (name == -1 && PyErr_Occurred()) return NULL;
#define TEXT(name, i)                                                                                   \
    const char *name = PyBytes_Check(args[i]) ? PyBytes_AS_STRING(args[i]) : PyUnicode_AsUTF8(args[i]); \
    if (!name) return NULL;

GLUE(nothing, 0, , nothing(), Py_NewRef(Py_None))
GLUE(map_in_c, 0, , map_in_c(), Py_NewRef(Py_None))
GLUE(add, 2, INT(a, 0) INT(b, 1) int r, r = add(a, b), PyLong_FromLong(r))
GLUE(multiply, 2, REAL(a, 0) REAL(b, 1) double r, r = multiply(a, b), PyFloat_FromDouble(r))
GLUE(mixed, 8, INT(a, 0) REAL(b, 1) INT(c, 2) REAL(d, 3) INT(e, 4) REAL(f, 5) INT(g, 6) REAL(h, 7) double r,
     r = mixed(a, b, c, d, e, f, g, h), PyFloat_FromDouble(r))
GLUE(add_ten, 10,
     INT(a, 0) INT(b, 1) INT(c, 2) INT(d, 3) INT(e, 4) INT(f, 5) INT(g, 6) INT(h, 7) INT(i, 8) INT(j, 9) int r,
     r = add_ten(a, b, c, d, e, f, g, h, i, j), PyLong_FromLong(r))
GLUE(first_byte, 1, TEXT(text, 0) int r, r = first_byte(text), PyLong_FromLong(r))

#define METHOD(name) {#name, (PyCFunction)glue_##name, METH_FASTCALL}
static PyMethodDef methods[] = {
    METHOD(nothing), METHOD(map_in_c), METHOD(add), METHOD(multiply), METHOD(mixed), METHOD(add_ten),
    METHOD(first_byte), {NULL},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "glue", NULL, 0, methods};

#define JOIN(a, b) a##b
#define INIT(name) JOIN(PyInit_, name)
PyMODINIT_FUNC INIT(MODULE)(void) { return PyModuleDef_Init(&module); }
