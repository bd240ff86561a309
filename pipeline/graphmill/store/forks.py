"""What lets a process fork while it holds a client that has threads of its own."""

import ctypes


def keep_alive(client: object) -> None:
    """Never let its destructor run, which in a forked child would wait for threads that only the parent has.

    pyspark forks to start Java, and fsspec then drops its cached filesystems. A reference in a module would not
    be enough, since Python drops those too as the child exits.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))
