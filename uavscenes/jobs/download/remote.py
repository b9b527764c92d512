"""A file on an HTTP server, read by ranges, through redirects, rate limits and dropped connections."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ... import __version__
from ...errors import NetworkError, warn
from ..runner import pause

# Seconds before each further try. Hugging Face counts requests in windows of five minutes.
WAITS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128, 128)
_FIRST_TRIES = 3  # a host that has never answered is mistyped or out of reach
_TIMEOUT, _LONGEST_WAIT = 30, 900
_PASSING = (408, 429, 500, 502, 503, 504)
_DROPPED = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_CHUNK, _TAIL = 1 << 18, 1 << 17


class RemoteFile:
    """`ranged` is false if the server can only send all of it. Any thread may read."""

    def __init__(self, session: requests.Session, url: str) -> None:
        self._session, self._url, self.size, self.ranged = session, url, 0, False
        self.name = re.sub(r"//[^/]*@", "//", url, count=1)
        """The URL without a password."""
        for _ in self.chunks(0, 1):
            pass

    def read(self, start: int, end: int, count: Callable[[int], object] = int) -> bytes:
        return b"".join(self.chunks(start, end, count))

    def chunks(self, start: int, end: int, count: Callable[[int], object] = int) -> Iterator[bytes]:
        """The bytes from `start` to before `end`. `count` is told of each piece's length."""
        failures = 0
        while start < end:
            wait, cause = None, "the connection was dropped"
            headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
            try:
                with self._session.get(self._url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
                    if response.status_code in _PASSING:
                        wait, cause = _asked_wait(response), f"HTTP {response.status_code}"
                    else:
                        for chunk in self._body(response, start, end):
                            start, failures = start + len(chunk), -1
                            count(len(chunk))
                            yield chunk
            except _DROPPED as error:
                cause = _root_cause(error)
                failures = len(WAITS) if not self.size and failures >= _FIRST_TRIES - 1 else failures
            except (requests.RequestException, ValueError) as error:
                raise NetworkError(f"{self.name}: {_root_cause(error).replace(self._url, self.name)}") from None
            if start < end and failures >= 0:
                self._wait(failures, wait, cause)
            failures += 1

    def _wait(self, failures: int, asked: float | None, cause: str) -> None:
        if failures >= len(WAITS) or (asked or 0) > _LONGEST_WAIT:
            raise NetworkError(f"{self.name}: {cause}. The same command resumes the download; --mirror names a copy.")
        if (seconds := max(WAITS[failures], asked or 0)) >= 10:
            warn(f"{urlsplit(self.name).netloc}: {cause}; trying again in {seconds:.0f} s")
        pause(seconds)

    def _body(self, response: requests.Response, start: int, end: int) -> Iterator[bytes]:
        given = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if response.status_code not in (200, 206):
            raise NetworkError(f"{self.name}: HTTP {response.status_code} {response.reason}")
        if "html" in response.headers.get("Content-Type", ""):
            raise NetworkError(f"{self.name}: the server sent a web page, not a zip. It may want you to log in.")
        if response.status_code == 206 and not (given and int(given[1]) <= start):
            raise NetworkError(f"{self.name}: the server sent another range than was asked for")
        at, size = map(int, given.groups()) if given else (0, int(response.headers.get("Content-Length", 0)))
        if not self.size:
            self.size, self.ranged = size, bool(given)
        if not size or size != self.size:
            raise NetworkError(f"{self.name}: the server gives no size, or the file has changed meanwhile")
        if self.ranged and not given:
            raise NetworkError(f"{self.name}: the server has stopped honouring range requests")
        for chunk in response.iter_content(_CHUNK):
            pause()
            if wanted := chunk[max(start - at, 0) : end - at]:
                yield wanted
            if (at := at + len(chunk)) >= end and not given:
                return


class SeekableFile(io.RawIOBase):
    """For `zipfile`, to list a zip. Its many small reads at the end take one request."""

    def __init__(self, remote: RemoteFile) -> None:
        self._remote, self._at, self._tail_start = remote, 0, max(remote.size - _TAIL, 0)
        self._tail = remote.read(self._tail_start, remote.size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max((0, self._at, self._remote.size)[whence] + offset, 0)
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        start, end = self._at, self._remote.size if size is None or size < 0 else self._at + size
        data = self._remote.read(start, min(end, self._tail_start))
        data += self._tail[max(start - self._tail_start, 0) : max(end - self._tail_start, 0)]
        self._at += len(data)
        return data


def open_session(connections: int) -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = f"uavscenes/{__version__}"
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=connections))
    return session


def _asked_wait(response: requests.Response) -> float | None:
    """From `Retry-After`, or from the `t=` of Hugging Face's `RateLimit`."""
    with suppress(KeyError, InvalidHeader):
        return Retry().parse_retry_after(response.headers["Retry-After"])
    reset = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", "")) if response.status_code == 429 else None
    return int(reset[1]) if reset else None


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)
