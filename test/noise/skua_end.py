"""Runs the program of skua_end.cc, and reads its events."""

import os
import queue
import signal
import subprocess
import threading
from contextlib import contextmanager

from peer import PATIENCE_S
from wire import require


class SkuaEnd:
    def __init__(self, program, key_file, port=0):
        device = "udp:lo" + (f",key_file={key_file}" if key_file else "")
        self._process = subprocess.Popen([program, device, f"127.0.0.1:{port}"], text=True,
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lines, self._unread = queue.Queue(), []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        host, port = self.event("address").split(":")
        self.address = host, int(port)

    def _read(self):
        for line in self._process.stdout:
            self._lines.put(line.strip())
        self._lines.put(None)

    def tell(self, *words):
        print(*words, file=self._process.stdin, flush=True)

    def ask(self, command, *words):
        self.tell(command, *words)
        return self.event(command)

    def event(self, name):
        """The rest of the oldest line that starts with `name`."""
        while True:
            for line in self._unread:
                first, _, rest = line.partition(" ")
                if first == name:
                    self._unread.remove(line)
                    return rest
            try:
                line = self._lines.get(timeout=PATIENCE_S)
            except queue.Empty:
                line = None
            require(line, f"no event '{name}', but {self._unread}")
            self._unread.append(line)

    def drops(self):
        counters = (word.split("=") for word in self.ask("counters").split())
        return sum(int(value) for name, value in counters if "drop" in name)

    @contextmanager
    def paused(self):
        """What is sent meanwhile arrives with no time between, however busy the machine is."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self._process.stdin.close()

    def wait(self):
        return self._process.wait(PATIENCE_S)

    def kill(self):
        self._process.kill()
        status = self._process.wait()
        self._reader.join()
        self._process.stdin.close()
        self._process.stdout.close()
        require(status in (0, -signal.SIGKILL), f"exit status {status}")
