"""The runner's work on a Dask cluster, whose workers see the same files under the same paths."""

import functools
import io
import pickle
import secrets
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import NetworkError, UsageError, gathered_warnings, warn
from ..lazy import from_extra
from ..release.storage import DiskFile
from .outcomes import Outcome, attempt

_CONNECT_SECONDS = 10
_SENT_ONCE = 1 << 14  # a smaller job goes with each batch, which leaves the batches free to go to any worker
_LARGEST_BATCH, _BATCHES_A_THREAD, _FEWEST_QUEUED = 16, 4, 16


def on_cluster(
    scheduler: Any, work: Callable[[Any], Any], items: Sequence[Any], take: Callable[[Outcome[Any]], None]
) -> None:
    """Hands `take` each item's outcome, in order."""
    if not len(items):
        return
    with _connected(scheduler) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if not (threads := _threads(client)):
            print(f"waiting for a worker to join {client.scheduler.address}", file=sys.stderr)
        if len(job := _pickled((secrets.token_hex(8), work, items))) > _SENT_ONCE:
            # A task, and not scattered data, so that the scheduler can make it again after a worker's death.
            job = client.submit(bytes, job, pure=False)
        size = min(_LARGEST_BATCH, -(-len(items) // (_BATCHES_A_THREAD * max(threads, _BATCHES_A_THREAD))))
        starts, versions = deque(range(0, len(items), size)), _versions()
        queued: deque[Any] = deque()
        try:
            while starts or queued:
                while starts and len(queued) < max(_FEWEST_QUEUED, _BATCHES_A_THREAD * threads):
                    queued.append(client.submit(_run_batch, job, versions, starts.popleft(), size, pure=False))
                outcomes, messages = queued[0].result()
                queued.popleft()
                for message in messages:
                    warn(message)
                for outcome in outcomes:
                    take(outcome)
                threads = _threads(client) if len(starts) % _FEWEST_QUEUED == 1 else threads
        finally:
            for future in queued:
                future.release()


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    distributed = from_extra("distributed", "cluster")
    if isinstance(scheduler, distributed.Client):
        client = scheduler
    elif not isinstance(scheduler, str) or not scheduler.strip():  # Dask would start a cluster of its own
        raise UsageError(f"the scheduler is an address such as tcp://host:8786, or a Client; got {scheduler!r}")
    else:
        try:
            client = distributed.Client(scheduler.strip(), timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise NetworkError(f"{scheduler}: no Dask scheduler answers there ({error})") from None
    address = client.scheduler.address
    try:
        yield client
    except distributed.KilledWorker:
        raise NetworkError(f"{address}: several workers died on one task. They may need more memory.") from None
    except CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError:
        raise NetworkError(f"{address}: the scheduler is gone. The same command resumes the work.") from None
    except FileNotFoundError as error:
        raise NetworkError(f"{error.filename}: not found. The workers of {address} must share its folder.") from None
    finally:
        if client is not scheduler:
            client.close()


def _threads(client: Any) -> int:
    return sum(client.nthreads().values())


def _pickled(job: object) -> bytes:
    """With absolute paths, since the workers were started in other folders."""
    import cloudpickle
    from distributed import Client

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, Path):
                return Path, (str(value.expanduser().absolute()),)
            if isinstance(value, DiskFile):
                return DiskFile, (str(Path(value.path).absolute()), value.limited)
            if isinstance(value, Client):  # only whoever started the job uses it
                return type(None), ()
            return super().reducer_override(value)

    Pickler(stream := io.BytesIO()).dump(job)
    return stream.getvalue()


def _versions() -> str:
    """Of what decides the bytes that a job writes."""
    import cv2
    import simplejpeg

    return f"uavscenes {__version__}, OpenCV {cv2.__version__} and simplejpeg {simplejpeg.__version__}"


def _run_batch(job: bytes, versions: str, start: int, size: int) -> tuple[list[Outcome[Any]], list[str]]:
    if versions != _versions():
        raise UsageError(f"a worker has {_versions()}, and this machine {versions}. Give them one environment.")
    with gathered_warnings() as messages:
        _, work, items = _unpickled(job)
        return [attempt(work, item) for item in items[start : start + size]], messages


@functools.lru_cache(1)
def _unpickled(job: bytes) -> Any:
    """Once for each worker. The job's random token keeps a later one from getting what this one has read."""
    return pickle.loads(job)
