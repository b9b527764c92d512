import io
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
from PIL import Image

from .conftest import REPOSITORY


def files(root, kind):
    """The files in the folders whose names are `intervalN_kind`, in time order."""
    return sorted(root.glob(f"**/interval?_{kind}/*"))


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def run_folder(root):
    return files(root, "CAM")[0].parents[1]


def zip_tree(root, out, method=zipfile.ZIP_DEFLATED):
    out.mkdir(exist_ok=True)
    for top in root.iterdir():
        with zipfile.ZipFile(out / f"{top.name}.zip", "w", method) as archive:
            for path in sorted(top.rglob("*")):
                archive.write(path, path.relative_to(root))
    return out


def encoded(pixels, kind="PNG", **options):
    stream = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(stream, kind, **options)
    return stream.getvalue()


def pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=REPOSITORY)


def kill_when(condition, *arguments):
    """Start a Python process, and kill it as soon as `condition()` holds."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], cwd=REPOSITORY, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not condition():
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL, "the process finished before it could be killed"
