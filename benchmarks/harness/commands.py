"""The cost of a whole command."""

import subprocess
import sys

# A process's peak memory starts from its parent's, so commands are launched by a small one.
_LAUNCHER = """import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))"""


def timed_python(*arguments):
    """The seconds and peak megabytes of a Python program."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, peak, code = map(float, done.stdout.split())
    assert code in (0, 3), done.stderr
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def timed(*arguments):
    return timed_python("-m", "pirates_fast", *arguments, "--overwrite")
