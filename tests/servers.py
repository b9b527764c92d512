"""Servers on the loopback interface: one for the zips, and a Dask cluster."""

import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        if server.redirect and not self.path.startswith("/signed"):
            return self._answer(302, {"Location": f"/signed{self.path}"})
        with server.lock:
            server.requests += 1
            trouble = server.trouble(server.requests)
        path = server.folder / self.path.rpartition("/")[2]
        if isinstance(trouble, tuple) or not path.is_file():
            return self._answer(*(trouble or (404, {})))
        if not server.ranges:
            return self._answer(200, {}, path.read_bytes(), trouble)
        start, end = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        with path.open("rb") as stream:
            stream.seek(start)
            body = stream.read(end + 1 - start)
        given = f"bytes {start}-{start + len(body) - 1}/{path.stat().st_size}"
        return self._answer(206, {"Content-Range": given}, body, trouble)

    def _answer(self, status, headers, body=b"", trouble=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if trouble == "drop":
            body, self.close_connection = body[: len(body) * 3 // 4], True
        self.server.sent += len(body)
        self.wfile.write(body)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """`trouble(number)` may spoil a request: with "drop", or a status and its headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(folder=folder, redirect=False, ranges=True, requests=0, sent=0, lock=threading.Lock())
        server.trouble, server.url = lambda number: None, f"http://127.0.0.1:{server.server_port}/zips"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Cluster:
    """Dask's own scheduler and worker programs, started in another folder than the tests run in."""

    def __init__(self, folder):
        import distributed

        self._folder, self.workers, note = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", note)
        while not (note.exists() and note.read_text().strip().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(note.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def fill(self):
        """Bring it to two workers."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.client.nthreads()) > len(self.workers):
            time.sleep(0.05)
        while len(self.workers) < 2:
            self.workers.append(self._start("worker", self.address, "--no-nanny", "--nthreads", "1"))
        self.client.wait_for_workers(2, timeout=120)
        return self

    def close(self):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, program, *arguments):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = sys.executable, "-m", f"distributed.cli.dask_{program}", *map(str, arguments), *local
        return subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL)
