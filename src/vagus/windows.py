"""What Windows does differently for processes: finding programs, `cmd`, job objects and stdin.

The first functions only work on text and paths, so they can be tested on any system.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

# With this variable set, `cmd` and `CreateProcess` do not look for programs in the current folder.
NO_CURRENT_FOLDER = {"NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"}
# `cmd` has no escape for % on a command line, but it does not expand what a variable brings in.
PERCENT = {"VAGUS_PERCENT": "%"}
_SYSTEM = os.environ.get("SYSTEMROOT", r"C:\Windows") + r"\System32"
CMD, CHCP = rf"{_SYSTEM}\cmd.exe", rf"{_SYSTEM}\chcp.com"

_BATCH_SUFFIXES = (".bat", ".cmd")
_PLAIN_WORD = re.compile(r"[\w#$*+\-./:?@\\]+", re.ASCII)


def find_on_path(name: str, folders: Sequence[str], suffixes: Sequence[str]) -> str | None:
    """Return the first file in `folders` that is `name` with one of the executable `suffixes`."""
    suffixes = [suffix.lower() for suffix in suffixes if suffix]
    names = [name] if name.lower().endswith(tuple(suffixes)) else [name + end for end in suffixes]
    places = (Path(folder.strip('"')) for folder in folders)
    files = (place / each for place in places if place.is_absolute() for each in names)
    return next((str(file) for file in files if os.path.isfile(file)), None)


def line_for_cmd(argv: Sequence[str]) -> str | None:
    """Return the command line for `cmd` to run, or None if the program does not go through `cmd`.

    `cmd` does not read the quoting that Python gives a list. Raises ValueError for a line break,
    at which `cmd` would drop the rest without a word.
    """
    program = re.split(r"[/\\]", argv[0])[-1].lower()
    if program.endswith(_BATCH_SUFFIXES):
        line = " ".join(map(_quote, argv))
    elif program == "cmd.exe" and len(argv) == 3 and argv[1].lower() == "/c":
        line = argv[2].strip()
    else:
        return None
    if "\n" in line or "\r" in line:
        raise ValueError("cmd runs only one line. Join commands with &&, or put them in a file")
    return line


def _quote(word: str) -> str:
    """Quote a word so that it passes through `cmd` and a batch file's %* unchanged."""
    if _PLAIN_WORD.fullmatch(word):
        return word
    word = re.sub(r'\\+(?="|\Z)', lambda backslashes: backslashes[0] * 2, word)
    return '"' + word.replace('"', '""').replace("%", "%VAGUS_PERCENT%") + '"'


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    CREATE_SUSPENDED = 0x4
    _ADOPTING_RIGHTS = 0x1 | 0x100 | 0x800  # to terminate, to set quotas, and to resume
    _QUERYING_RIGHTS = 0x1000
    _KILL_ON_JOB_CLOSE = 0x2000
    _PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9  # classes of information about a job

    class _Limits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are used."""

        _fields_ = (
            ("times", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("working_sets", ctypes.c_size_t * 2),
            ("processes", wintypes.DWORD),
            ("affinity", ctypes.c_size_t),
            ("classes", wintypes.DWORD * 2),
            ("io", ctypes.c_uint64 * 6),
            ("memory", ctypes.c_size_t * 4),
        )

    class _ProcessIds(ctypes.Structure):
        """JOBOBJECT_BASIC_PROCESS_ID_LIST, with room for the first few."""

        _fields_ = (
            ("assigned", wintypes.DWORD),
            ("listed", wintypes.DWORD),
            ("ids", ctypes.c_size_t * 64),
        )

    def _checked(result: int | None) -> int:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    def program_name(pid: int) -> str:
        """Return the name of a process's file in lower case, or "" if it has gone."""
        process = wintypes.HANDLE(_kernel.OpenProcess(_QUERYING_RIGHTS, False, pid))
        path = ctypes.create_unicode_buffer(32768)
        _kernel.QueryFullProcessImageNameW(process, 0, path, ctypes.byref(wintypes.DWORD(32768)))
        _kernel.CloseHandle(process)
        return Path(path.value).name.lower()

    class JobObject:
        """A set of processes that every descendant joins, even one whose parent has exited.

        Windows kills them all if this process dies before it has called `release`.
        """

        def __init__(self, pid: int) -> None:
            """Make a job of a process that was created suspended, and let that run."""
            self._handle = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
            self._limit(_KILL_ON_JOB_CLOSE)
            process = wintypes.HANDLE(_checked(_kernel.OpenProcess(_ADOPTING_RIGHTS, False, pid)))
            try:
                _checked(_kernel.AssignProcessToJobObject(self._handle, process))
                if ctypes.WinDLL("ntdll").NtResumeProcess(process):
                    raise OSError("Windows did not let the process run")
            finally:
                _kernel.CloseHandle(process)

        def members(self) -> list[int]:
            found = _ProcessIds()
            _kernel.QueryInformationJobObject(
                self._handle, _PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None
            )
            return list(found.ids[: found.listed])

        def kill(self) -> None:
            _kernel.TerminateJobObject(self._handle, 1)

        def release(self) -> None:
            """Close the job, and leave its processes running."""
            self._limit(0)
            _kernel.CloseHandle(self._handle)

        def _limit(self, flags: int) -> None:
            limits = _Limits(flags=flags)
            _checked(
                _kernel.SetInformationJobObject(
                    self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
                )
            )


def move_stdin_aside() -> None:
    """Give `sys.stdin` a descriptor of its own. Call this before a thread starts to wait on it.

    On Windows, a read from a pipe blocks every other use of its handle, and a library with its own
    C runtime, such as numpy, inspects the standard handles as it loads. So its import would hang
    until more input came. Elsewhere, this does nothing.
    """
    if sys.platform == "win32" and not sys.stdin.isatty():
        sys.stdin = os.fdopen(os.dup(0), encoding="utf-8")
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)  # in a console program, the standard handle follows
