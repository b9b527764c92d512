"""Usage: interrupted.py HOW NUMBER FOLDER COMMAND...

Runs a command, and stops it: by `kill` or `ctrl-c` at its NUMBERth change under FOLDER, or once a file reaches
NUMBER bytes, by a `cut` that kills it halfway through the write or by a `full` disk that fails the write.
"""

import itertools
import os
import resource
import signal
import sys

from uavscenes.cli import main

how, number, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
changes = itertools.count(1)


def watch(event, arguments):
    is_change = event in ("os.rename", "os.remove", "os.symlink") or (event == "open" and arguments[2] & 3)
    if is_change and folder in str(arguments[:2]) and next(changes) == number:
        os.kill(os.getpid(), signal.SIGKILL if how == "kill" else signal.SIGINT)


if how in ("kill", "ctrl-c"):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
else:
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if how == "cut" else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (number, number))
sys.argv[1:] = sys.argv[4:]
main()
