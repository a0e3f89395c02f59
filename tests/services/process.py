"""A child process that can be stopped, killed, frozen and started again."""

import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path


class Missing(Exception):
    """A program that a service needs is not installed."""


def require(program):
    found = shutil.which(program)
    if not found:
        raise Missing(f"{program} is not installed")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, timeout=90, what=None, every=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}")
        time.sleep(every)
    return value


class Process:
    """As a context manager it starts, waits until `ready()`, and is killed at the end."""

    def __init__(self, command, log_file, env=None):
        self.command = [str(word) for word in command]
        self.log_file = Path(log_file)
        self.env = env
        self.child = None
        self._log_start = 0

    def ready(self):
        return True

    def start(self, wait=True):
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
            self.child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT, env=self.env
            )
        if wait:
            self.wait_until(self.ready)
        return self

    def wait_until(self, condition, timeout=180):
        """Like `wait_for`, but a failure shows the log, and the death of the process is one."""
        try:
            wait_for(lambda: not self.alive or condition(), timeout)
            assert self.alive, f"exit code {self.child.returncode}"
        except AssertionError as error:
            self.kill()
            raise AssertionError(f"{self.log_file.name}: {error}\n{self.log[-4000:]}") from None

    def stop(self, timeout=60):
        """Send SIGTERM and return the exit code."""
        self.wake()
        self.child.terminate()
        return self.child.wait(timeout)

    def kill(self):
        if self.child:
            self.child.kill()
            self.child.wait()

    def restart(self):
        self.stop()
        return self.start()

    def freeze(self):
        self.child.send_signal(signal.SIGSTOP)

    def wake(self):
        self.child.send_signal(signal.SIGCONT)

    @property
    def alive(self):
        return self.child is not None and self.child.poll() is None

    @property
    def log(self):
        """What it has written since its latest start."""
        return self.log_file.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def cpu_seconds(self):
        """Linux only, like `peak_memory`."""
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_memory(self):
        """In bytes."""
        return 1024 * int(Path(f"/proc/{self.child.pid}/status").read_text().partition("VmHWM:")[2].split()[0])

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
