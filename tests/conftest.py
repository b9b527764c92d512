import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

REPOSITORY = Path(__file__).parents[1]

# Set before numba loads, and inherited by subprocesses. Checked kernels get a cache of their own.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(REPOSITORY / ".pytest_cache" / "numba")
_CACHE = tempfile.TemporaryDirectory(prefix="uavscenes-cache-")
os.environ["UAVSCENES_CACHE"] = _CACHE.name
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
# The hub's client overflows on a timeout of over 24 days, which some mirrors advise.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 60)), 86_400))
os.environ["RERUN_TELEMETRY_ENABLED"] = "false"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    path = Path(os.environ.get("UAVSCENES_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not path.is_dir():
        absent = pytest.fail if os.environ.get("CI") else pytest.skip
        absent(f"no real test data at {path}; set UAVSCENES_TEST_DATA")
    return path


@pytest.fixture(scope="session")
def flight():
    from uavscenes.simulation import Flight

    return Flight(name="AMtown01", frames=12, width=306, firings=1500, start=95)


@pytest.fixture(scope="session")
def release(flight, tmp_path_factory):
    """A synthetic run at interval 1. Tests that change it take `tree`."""
    from uavscenes.simulation import write_release

    return write_release(flight, tmp_path_factory.mktemp("release"))


@pytest.fixture
def tree(release, tmp_path):
    return shutil.copytree(release, tmp_path / "my data é")


@pytest.fixture(scope="session")
def bag(flight, tmp_path_factory):
    from uavscenes.simulation import write_bag

    return write_bag(flight, tmp_path_factory.mktemp("bag") / "AMtown01.bag")


@pytest.fixture(scope="session")
def flights():
    """Synthetic traversals of one loop over sloped ground, with key frames 10 m apart."""
    from uavscenes.simulation import Flight, World

    world, names = World(1, slope=0.15), ("AMtown01", "AMtown03", "HKairport03", "HKairport_GNSS01")
    options = {"frames": 60, "width": 306, "firings": 3000, "speed": 20, "altitude": 100}
    return {name: Flight(world, name=name, traversal=number, **options) for number, name in enumerate(names)}


@pytest.fixture(scope="session")
def sites(flights, tmp_path_factory):
    """Those runs at interval 5."""
    from uavscenes.simulation import write_release

    root = tmp_path_factory.mktemp("sites")
    for flight in flights.values():
        write_release(flight, root, interval=5)
    return root
