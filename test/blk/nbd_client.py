#!/usr/bin/env python3
"""One NBD connection, for requests that no ordinary tool makes. The argument is its URI.

Each line of input is a request, and gets one line: its result, or "error" and the cause.

    write OFFSET TEXT    read OFFSET LENGTH    flush
    zero OFFSET LENGTH [FLAG...]               extents OFFSET LENGTH [FLAG...]
"""

import ctypes
import sys
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

FLAGS = {"no-hole": 2, "one": 8, "fast": 16}
OnExtents = CFUNCTYPE(c_int, c_void_p, c_char_p, c_uint64, POINTER(c_uint32), c_size_t, c_void_p)

libnbd = ctypes.CDLL("libnbd.so.0")
libnbd.nbd_create.restype = c_void_p
libnbd.nbd_get_error.restype = c_char_p
handle = c_void_p(libnbd.nbd_create())


class ExtentCallback(ctypes.Structure):
    _fields_ = [("callback", OnExtents), ("user_data", c_void_p), ("free", c_void_p)]


def call(name, *arguments):
    if getattr(libnbd, f"nbd_{name}")(handle, *arguments) < 0:
        raise OSError(libnbd.nbd_get_error().decode())
    return "ok"


def extents(length, offset, flags):
    """As LENGTH:FLAGS, where 0 is data and 3 a hole."""
    found = []

    def keep(_user, _context, _offset, entries, count, _error):
        found.extend(f"{entries[at]}:{entries[at + 1]}" for at in range(0, count, 2))
        return 0
    call("block_status", length, offset, ExtentCallback(OnExtents(keep)), flags)
    return " ".join(found)


def perform(verb, start="0", operand="0", *flag_names):
    offset, flags = c_uint64(int(start)), sum(FLAGS[name] for name in flag_names)
    if verb == "flush":
        return call("flush", 0)
    if verb == "write":
        return call("pwrite", operand.encode(), c_size_t(len(operand)), offset, 0)
    length = c_uint64(int(operand))
    if verb == "read":
        data = ctypes.create_string_buffer(length.value)
        call("pread", data, length, offset, 0)
        return data.raw.replace(b"\0", b".").decode()
    if verb == "extents":
        return extents(length, offset, flags)
    return call(verb, length, offset, flags)


call("add_meta_context", b"base:allocation")
call("connect_uri", sys.argv[1].encode())
for line in sys.stdin:
    try:
        print(perform(*line.split()), flush=True)
    except OSError as error:
        print("error", error, flush=True)
call("shutdown", 0)
