"""Descriptors that name a process, so that a pid which is used again cannot be mistaken for it.

Python has these calls only if it was built against recent kernel headers, and conda-forge's is not.
"""

import contextlib
import ctypes
import os

_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # On every architecture but Alpha and MIPS.
_P_PIDFD = 3
_libc = ctypes.CDLL(None, use_errno=True)


def open_process(pid: int) -> int:
    """It becomes readable when the process has ended."""
    return _syscall(_PIDFD_OPEN, pid, 0)


def send_signal(pidfd: int, number: int) -> None:
    _syscall(_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0)


def reap(pidfd: int) -> None:
    """If the process has ended, and is a child of this one."""
    with contextlib.suppress(ChildProcessError):
        os.waitid(_P_PIDFD, pidfd, os.WEXITED | os.WNOHANG)


def _syscall(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
