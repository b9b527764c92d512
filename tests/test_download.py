"""Against zips of a synthetic release on a loopback server."""

import hashlib
import shutil
import socket
import zipfile

import numpy as np
import pytest

from uavscenes import FormatError, MissingDataError, NetworkError, UAVScenes, UsageError, download
from uavscenes.jobs.download import archives, remote, transfer

from .helpers import contents, files, python, zip_tree
from .servers import serving

MAPS = "terra_3dmap_pointcloud_mesh"


@pytest.fixture(scope="module")
def published(sites, tmp_path_factory):
    """ZIP64, as the release's are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 100)
        folder = zip_tree(sites, tmp_path_factory.mktemp("zips"))
    with zipfile.ZipFile(folder / f"{MAPS}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("AMtown/Mesh.ply", "AMtown/terra_ply/BlockA/BlockA.ply", "HKairport/Mesh.ply"):
            archive.writestr(f"{MAPS}/{name}", np.random.default_rng(len(name)).bytes(1_500_000))
    return folder


@pytest.fixture
def server(published, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "WAITS", (0.01,) * 4)
    monkeypatch.setattr(transfer, "PIECE", 600_000)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(shutil.copytree(published, tmp_path / "served")) as server:
        yield server


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my data é"


@pytest.fixture
def checksums(server, monkeypatch):
    served = [(archive, (server.folder / archive.name).read_bytes()) for archive in archives.ARCHIVES]
    known = [archive._replace(size=len(data), sha256=hashlib.sha256(data).hexdigest()) for archive, data in served]
    monkeypatch.setattr(archives, "ARCHIVES", known)


def of_run(sites, run):
    others = ("_color", "SYNTHETIC", "calibration")
    return {name: data for name, data in contents(sites).items() if run in name and not any(o in name for o in others)}


def test_one_run_costs_only_its_own_bytes_and_few_requests(server, root, sites):
    report = download(root, sequences="AMtown03", mirror=server.url)
    assert contents(root) == of_run(sites, "AMtown03") and not report.errors
    announced = sum(part.transfer for part in report.parts.values())
    assert announced < server.sent < announced + 500_000
    assert server.requests < 16 and len(contents(root)) == 50


def test_a_first_look_takes_the_same_frames_of_each_modality_and_the_rest_follows(server, root, sites):
    download(root, sequences=["AMtown01"], modalities=["image", "point_labels"], limit=2, mirror=server.url)
    run = UAVScenes(root)["AMtown01"]
    assert list(run.having("image", "point_labels", "pose").stamps) == list(UAVScenes(sites)["AMtown01"].stamps[:2])
    assert not run.having("mask") and not run.having("points")
    report = download(root, sequences=["AMtown01"], mirror=server.url)
    assert (report.parts["image"].kept, report.parts["image"].files) == (2, 10)
    assert contents(root) == of_run(sites, "AMtown01")


def test_the_command_shows_the_licence_and_a_dry_run_writes_nothing(server, root):
    result = python("-m", "uavscenes", "download", root, "--mirror", server.url, "--dry-run")
    assert result.returncode == 0 and "CC BY-NC-SA 4.0" in result.stdout and not root.exists()
    assert ["image", "48"] in [line.split()[:2] for line in result.stdout.splitlines()]
    result = python("-m", "uavscenes", "download", root, "--mirror", server.url, "--modality", "mask", "--limit", 1)
    assert "4 files downloaded" in result.stdout and len(contents(root)) == 4


def test_redirects_drops_and_server_errors_change_nothing(server, root, sites):
    server.redirect, server.trouble = True, lambda number: [None, "drop", (503, {})][number % 3]
    download(root, sequences="AMtown01", mirror=server.url, workers=1)
    assert contents(root) == of_run(sites, "AMtown01")


@pytest.mark.parametrize("headers", [{"Retry-After": "7"}, {"RateLimit": '"resolvers";r=0;t=7'}])
def test_a_rate_limit_is_waited_out(server, root, headers, monkeypatch):
    waits = []
    monkeypatch.setattr(remote, "pause", lambda seconds=0: waits.append(seconds))
    server.trouble = lambda number: (429, headers) if number == 3 else None
    assert not download(root, modalities="mask", limit=1, mirror=server.url).errors
    assert [seconds for seconds in waits if seconds] == [7]


def test_an_outage_stops_the_download_and_the_next_one_resumes(server, root, sites):
    server.trouble = lambda number: (503, {}) if number > 9 else None
    with pytest.raises(NetworkError, match=r"HTTP 503. The same command resumes"):
        download(root, sequences="AMtown01", mirror=server.url, workers=1)
    had, server.trouble = len(contents(root)), lambda number: None
    report = download(root, sequences="AMtown01", mirror=server.url)
    assert 0 < had == sum(part.kept for part in report.parts.values()) < 50
    assert contents(root) == of_run(sites, "AMtown01")


def test_one_connections_failure_ends_the_others_waits(server, root, monkeypatch):
    server.trouble = lambda number: {7: (429, {"Retry-After": "9"}), 8: (403, {})}.get(number)
    waited, pause = [], remote.pause
    monkeypatch.setattr(remote, "pause", lambda seconds=0: (pause(seconds), waited.append(seconds)))
    with pytest.raises(NetworkError, match="HTTP 403"):
        download(root, mirror=server.url)
    assert 9 not in waited


def test_a_damaged_member_is_named_and_not_kept(server, root):
    path = server.folder / "interval5_CAM_LIDAR.zip"
    with zipfile.ZipFile(path) as archive:
        victim = next(info for info in archive.infolist() if info.filename.endswith(".jpg"))
    data = bytearray(path.read_bytes())
    data[victim.header_offset + victim.compress_size // 2] ^= 1
    path.write_bytes(data)
    (error,) = download(root, modalities="image", mirror=server.url).errors
    assert victim.filename in str(error) and len(files(root, "CAM")) == 47


def test_changed_files_are_kept_unless_overwritten(server, root, sites):
    download(root, sequences="AMtown01", mirror=server.url)
    (mask := files(root, "CAM_label_id")[3]).write_bytes(b"mine")
    download(root, sequences="AMtown01", mirror=server.url)
    assert mask.read_bytes() == b"mine"
    report = download(root, sequences="AMtown01", mirror=server.url, overwrite=True)
    assert sum(part.files for part in report.parts.values()) == 1 and contents(root) == of_run(sites, "AMtown01")


def test_overwrite_replaces_a_file_of_another_kind(server, root, sites):
    download(root, sequences="AMtown01", mirror=server.url)
    (scan := files(root, "LIDAR")[0]).rename(scan.with_suffix(".npy")).write_bytes(b"mine")
    download(root, sequences="AMtown01", mirror=server.url, overwrite=True)
    assert contents(root) == of_run(sites, "AMtown01")


def test_a_maps_large_files_resume_in_their_middle(server, root):
    server.trouble = lambda number: (403, {}) if number == 5 else None
    with pytest.raises(NetworkError):
        download(root, sequences="AMtown03", modalities="map", mirror=server.url, workers=1)
    download(root, sequences="AMtown03", modalities="map", mirror=server.url)
    with zipfile.ZipFile(server.folder / f"{MAPS}.zip") as archive:
        assert contents(root) == {name: archive.read(name) for name in archive.namelist() if "AMtown" in name}
    assert server.sent < 3_400_000


@pytest.mark.parametrize("name", ["../x.ply", "/x.ply", "AMtown/../../../x.ply", "AMtown\\..\\..\\..\\x", "C:/x.ply"])
def test_no_member_leaves_the_root(server, root, name):
    with zipfile.ZipFile(server.folder / f"{MAPS}.zip", "a") as archive:
        archive.writestr(name, b"x")
    with pytest.raises(FormatError, match="outside the root"):
        download(root, modalities="map", mirror=server.url)
    assert list(root.parent.iterdir()) == [server.folder]


@pytest.mark.usefixtures("checksums")
@pytest.mark.parametrize("ranges", [True, False])
def test_whole_zips_resume_and_are_read_in_place(server, root, ranges):
    server.ranges = ranges
    server.trouble = lambda number: "drop" if number == 4 else (403, {}) if number == 6 - (not ranges) else None
    with pytest.raises(NetworkError):
        download(root, zips=True, mirror=server.url, workers=1)
    assert [path.stat().st_size > 0 for path in root.iterdir()] == [True] and not list(root.glob("*.zip"))
    download(root, zips=True, mirror=server.url)
    assert contents(root) == {name: data for name, data in contents(server.folder).items() if MAPS not in name}
    assert len(UAVScenes(root)) == 4
    assert all(part.kept and not part.files for part in download(root, mirror=server.url, zips=True).parts.values())


@pytest.mark.usefixtures("checksums")
def test_a_zip_that_fails_its_sha256_is_never_taken(server, root):
    path = server.folder / "interval5_CAM_label.zip"
    path.write_bytes(wrong := path.read_bytes().replace(b"PK", b"Pk", 1))
    (error,) = download(root, modalities="mask", zips=True, mirror=server.url).errors
    assert "SHA-256" in str(error) and not contents(root)
    (root / path.name).write_bytes(wrong)
    with pytest.raises(FormatError, match="--overwrite"):
        download(root, modalities="mask", zips=True, mirror=server.url)


def test_refusals(server, root, monkeypatch):
    with pytest.raises(UsageError, match=r"AMtown02.*got 'amtown'"):
        download(root, sequences="amtown", mirror=server.url)
    with pytest.raises(MissingDataError, match="no mask for AMvalley01; found AMtown01"):
        download(root, sequences="AMvalley01", modalities="mask", mirror=server.url)
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="1,000 are free"):
        patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(0, 0, 1000))
        download(root, mirror=server.url)
    server.ranges = False
    with pytest.raises(NetworkError, match=r"ignores range requests.*--zips"):
        download(root, mirror=server.url)
    server.trouble = lambda number: (200, {"Content-Type": "text/html"})
    with pytest.raises(NetworkError, match="web page"):
        download(root, mirror=server.url)
    with socket.socket() as closed, pytest.raises(NetworkError, match=r"^http://127\S+: Connection refused"):
        closed.bind(("127.0.0.1", 0))
        download(root, mirror=f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
    assert not root.exists()
