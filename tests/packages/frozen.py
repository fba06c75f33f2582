"""A program for PyInstaller to freeze. It uses all that the hook brings, with each library given."""

import ctypes
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor

import callbridge as cb


class Pair(ctypes.Structure):
    _fields_ = [("first", ctypes.c_int), ("second", ctypes.c_int)]


if __name__ == "__main__":
    multiprocessing.freeze_support()
    assert sys.frozen and len(sys.argv) > 1
    for library in sys.argv[1:]:
        topla = cb.load(library, isolated=True).func("Topla", "int stdcall(int,int)")
        assert pickle.loads(pickle.dumps(topla))(15855, 98888) == 114743

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(topla, 15855, 98888).result() == 114743

    libc = cb.load("c")
    libc.declare("#define BUSY 0x80000203\nstruct pair { int first, second; };")
    assert libc.BUSY == 0x80000203 - 2**32
    pair = Pair(1, 2)
    libc.func("void bzero(struct pair *, size_t)")(pair, 4)
    assert (pair.first, pair.second) == (0, 2)
    print("the frozen program works")
