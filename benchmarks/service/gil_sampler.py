"""Loaded into a server, of any version, to count how much of its CPU time holds the GIL.

The kernel's profiling timer interrupts whichever thread is running, and a compiled handler asks
Python whether that thread has the GIL. So waiting is never counted, and no code is slowed down.
"""

import ctypes
import signal

import numpy as np

import keepsight

PLACES = FREE, EVENT_LOOP, WORKER, TRACKER = range(4)
_IN_TRACKER = len(PLACES)


def open_counts(path, mode):
    """The samples in each place, and then a flag."""
    return np.memmap(path, np.int64, mode, shape=len(PLACES) + 1)


def install(path):
    """The server must have one worker, as there is one flag."""
    tracker = keepsight.create()
    model = type(getattr(tracker, "model", None) or tracker._model)  # as 0.1.0 calls it
    import numba  # after keepsight has configured it

    counts, libc = open_counts(path, "r+"), ctypes.CDLL(None)
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", libc))
    this_thread = ctypes.CFUNCTYPE(ctypes.c_int64)(("pthread_self", libc))
    pointer_to = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)(("labs", libc))
    main_thread, address = this_thread(), counts.ctypes.data

    @numba.cfunc("void(intc)")
    def sample(_):
        shared = pointer_to(address)  # numba has no cast from an integer
        if not holds_gil():
            shared[FREE] += 1
        elif this_thread() == main_thread:
            shared[EVENT_LOOP] += 1
        else:
            shared[TRACKER if shared[_IN_TRACKER] else WORKER] += 1

    name = "update" if hasattr(model, "update") else "follow"  # as 0.1.0 calls it
    update, flags = getattr(model, name), memoryview(counts)

    def flagged_update(*arguments):
        flags[_IN_TRACKER] = 1
        target = update(*arguments)
        flags[_IN_TRACKER] = 0
        return target

    setattr(model, name, flagged_update)
    model.sampler = sample  # which must stay alive
    libc.signal(signal.SIGPROF, sample.ctypes)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
