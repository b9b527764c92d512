import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from uavscenes import FormatError
from uavscenes.formats import image, png, zero_runs
from uavscenes.formats.jpeg_crop import around
from uavscenes.formats.jpeg_skim import skim
from uavscenes.geometry.view import View

from .helpers import encoded


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_file(stream, width, height, palette=False, split=1 << 20):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 3 * palette, 0, 0, 0))
    colours = chunk(b"PLTE", bytes(range(256))[::-1] * 3) if palette else b""
    parts = b"".join(chunk(b"IDAT", stream[at : at + split]) for at in range(0, len(stream), split))
    return png.SIGNATURE + header + colours + parts + chunk(b"IEND", b"")


def filtered(pixels, filters):
    """Scanlines, by the PNG specification's formulas."""
    padded = np.pad(pixels.astype(int), ((1, 0), (1, 0)))
    left, up, corner = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    choices = np.stack([left, up, corner])
    paeth = np.take_along_axis(choices, np.abs(left + up - corner - choices).argmin(axis=0)[None], axis=0)[0]
    predicted = np.stack([0 * left, left, up, (left + up) // 2, paeth])[filters, np.arange(len(pixels))]
    return np.column_stack([filters, (pixels - predicted) % 256]).astype(np.uint8).tobytes()


def pillow(data):
    return np.array(Image.open(io.BytesIO(data)))


def blobs(random, width, height):
    coarse = random.choice([0, 1, 2, 13, 14, 255], random.integers(1, 9, 2)).astype(np.uint8)
    pixels = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_NEAREST)
    return np.where(
        random.random(pixels.shape) < random.choice([0, 0.02, 1]), random.integers(0, 256, pixels.shape), pixels
    ).astype(np.uint8)


generators = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.mark.parametrize("kinds", [[0], [1], [2], [3], [4], [0, 1, 2, 3, 4]])
@given(random=generators, width=st.integers(1, 150), height=st.integers(1, 20), palette=st.booleans())
def test_fast_path_equals_pillow(kinds, random, width, height, palette):
    pixels = blobs(random, width, height)
    data = png_file(zlib.compress(filtered(pixels, random.choice(kinds, height))), width, height, palette, split=37)
    assert np.array_equal(pillow(data), pixels)
    assert np.array_equal(png.decode_ids(data), pixels)


@given(generators, st.integers(1, 200), st.integers(1, 12), st.sampled_from([0.01, 0.1, 0.9]))
def test_any_residuals_decode_as_in_pillow(random, width, height, density):
    rows = (random.integers(0, 256, (height, width + 1)) * (random.random((height, width + 1)) < density)).astype("u1")
    rows[:, 0] = random.integers(0, 5, height)
    data = png_file(zlib.compress(rows.tobytes()), width, height)
    assert np.array_equal(png.decode_ids(data), pillow(data))


def test_masks_as_other_tools_save_them():
    ids = np.arange(60, dtype=np.uint8).reshape(5, 12) % 14
    few_colours = Image.fromarray(ids).convert("P")
    few_colours.putpalette(bytes(range(42)))
    for data in (encoded(few_colours, bits=4), encoded(np.dstack([ids] * 3)), cv2.imencode(".png", ids)[1].tobytes()):
        assert np.array_equal(png.decode_ids(data), ids)
    assert np.array_equal(png.decode_ids(encoded(ids.astype(np.uint16) * 300)), ids.astype(int) * 300)
    with pytest.raises(FormatError, match="colours"):
        png.decode_ids(encoded(np.dstack([ids, ids, ids + 1])))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_cut_and_every_flipped_byte_of_a_png_is_an_error(dtype):
    data = encoded(blobs(np.random.default_rng(1), 30, 9).astype(dtype))
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]):
            with pytest.raises(FormatError):
                png.decode_ids(damaged)


@pytest.mark.parametrize(
    ("stream", "width", "height"),
    [
        (zlib.compress(bytes(19)), 9, 2),
        (zlib.compress(bytes(21)), 9, 2),
        (zlib.compress(b"\5" + bytes(19)), 9, 2),
        (zlib.compress(bytes(20))[:-1] + b"\xff", 9, 2),
        (zlib.compress(bytes(20)), 0, 20),
        (zlib.compress(bytes(20)), 2**31, 2**31),
        (b"", 9, 2),
    ],
)
def test_wrong_content_under_right_checksums_is_an_error(stream, width, height):
    with pytest.raises(FormatError):
        png.decode_ids(png_file(stream, width, height))


def test_a_cut_jpeg_is_an_error_at_any_scale():
    data = encoded(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8), "JPEG")
    for end in [*range(0, len(data), 41), len(data) - 3]:
        for decode in (image.decode_rgb, lambda cut: image.decode_rgb(cut, 8), image.check_complete):
            with pytest.raises(FormatError):
                decode(data[:end])
    image.check_complete(data + bytes(100))
    assert np.array_equal(image.decode_rgb(data[:-2] + bytes(20) + data[-2:]), image.decode_rgb(data))
    with pytest.raises(FormatError):
        image.decode_rgb(data[:-2] + b"junk" * 5 + data[-2:])
    with pytest.raises(FormatError):
        image.decode_rgb(data[:1000] + data[1600:])


def test_real_jpegs_at_224_are_within_34_db_of_an_area_resize(real_data):
    paths = sorted((real_data / "uavscenes").rglob("*.jpg"))
    assert len(paths) == 24
    for path in paths:
        full = cv2.imread(str(path))[..., ::-1]
        height, width, _ = full.shape
        left = (width - height) // 2
        expected = cv2.resize(full[:, left : left + height], (224, 224), interpolation=cv2.INTER_AREA)
        assert cv2.PSNR(image.decode_view(path.read_bytes(), View.of(width, height, 224)), expected) >= 34, path
    assert np.abs(image.decode_rgb(path.read_bytes()).astype(int) - full).max() <= 1


@given(
    st.integers(64, 400), st.integers(64, 400), st.integers(8, 64) | st.tuples(st.integers(8, 64), st.integers(8, 64))
)
def test_images_and_masks_are_cut_at_the_same_pixel_centres(width, height, size):
    y, x = np.indices((height, width))
    view, side = View.of(width, height, size), min(width, height)
    rows, columns = (size, size) if isinstance(size, int) else size
    left, across = ((width - side) // 2, side) if isinstance(size, int) else (0, width)
    top, down = ((height - side) // 2, side) if isinstance(size, int) else (0, height)
    expected_x = left + (np.arange(columns) + 0.5) * across / columns - 0.5
    expected_y = top + (np.arange(rows)[:, None] + 0.5) * down / rows - 0.5
    assert np.abs(view.sample(x) - expected_x).max() <= 0.5 + 1e-9
    assert np.abs(view.sample(y) - expected_y).max() <= 0.5 + 1e-9
    ramps = np.rint(np.dstack([x * 255 / width, y * 255 / height, 0 * x])).astype(np.uint8)
    decoded = image.decode_view(encoded(ramps, "JPEG", quality=100, subsampling=0), view)
    assert abs((decoded[..., 0] * (width / 255) - expected_x).mean()) < 0.5
    assert abs((decoded[..., 1] * (height / 255) - expected_y).mean()) < 0.5


def libjpeg_eighth(data):
    width, height = image.image_size(data)
    return simplejpeg.decode_jpeg(data, min_width=-(-width // 8), min_height=-(-height // 8), strict=True)


def noisy_jpeg(seed, width, height, **options):
    """Rough enough that some blocks end without an end-of-block code."""
    generator = np.random.default_rng(seed)
    pixels = cv2.resize(generator.integers(0, 256, (4, 4, 3), np.uint8), (width, height))
    pixels += generator.integers(0, 1 << seed % 9, pixels.shape).astype(np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG", **{"subsampling": "4:2:0"} | options)
    return stream.getvalue()


@given(st.integers(0, 999), st.integers(16, 90), st.integers(16, 90), st.integers(1, 100), st.booleans())
def test_an_eighth_equals_libjpegs(seed, width, height, quality, optimize):
    data = noisy_jpeg(seed, width, height, quality=quality, optimize=optimize)
    assert np.array_equal(skim(data).eighth, libjpeg_eighth(data))


def test_an_eighth_of_real_images_equals_libjpegs(real_data):
    files = [*(real_data / "uavscenes").rglob("*.jpg"), *(real_data / "drones" / "rgb").rglob("*.jpg")]
    assert len(files) > 100
    for file in files:
        assert np.array_equal(skim(data := file.read_bytes()).eighth, libjpeg_eighth(data)), file


@pytest.mark.parametrize(
    "options", [{"progressive": True}, {"subsampling": "4:4:4"}, {"restart_marker_rows": 1}, {"qtables": [[300] * 64]}]
)
def test_other_kinds_of_jpeg_are_left_to_libjpeg(options):
    data = noisy_jpeg(5, 64, 48, **options)
    assert skim(data) is None
    assert np.array_equal(image.decode_rgb(data, 8), libjpeg_eighth(data))


@given(st.lists(st.tuples(st.integers(2, 1500), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=2))
def test_an_eighth_of_a_damaged_jpeg_is_libjpegs_or_an_error(edits):
    data = noisy_jpeg(6, 64, 48, quality=85)
    for at, length, insert in edits:
        data = data[:at] + insert + data[at + length :]
    try:
        pixels = image.decode_rgb(data, 8)
    except FormatError:
        return
    assert np.array_equal(pixels, libjpeg_eighth(data))


def spans(extent):
    return st.lists(st.integers(0, extent), min_size=2, max_size=2, unique=True).map(lambda ends: slice(*sorted(ends)))


@given(st.integers(0, 999), st.integers(20, 150), st.integers(20, 200), st.integers(1, 100), st.booleans(), st.data())
def test_a_window_equals_that_part_of_the_whole(seed, width, height, quality, optimize, draws):
    data = noisy_jpeg(seed, width, height, quality=quality, optimize=optimize)
    region = draws.draw(spans(height)), draws.draw(spans(width))
    assert np.array_equal(image.decode_view(data, View.of(width, height, None), region), image.decode_rgb(data)[region])
    if not optimize:
        assert around(data, range(height)[region[0]], range(width)[region[1]])


def test_a_window_of_a_real_frame_is_exact_and_damage_outside_it_is_seen(real_data):
    data, view = (real_data / "uavscenes" / "amtown_full_size.jpg").read_bytes(), View.of(2448, 2048, None)
    for top, left in (0, 1), (1280, 1680), (512, 16), (333, 777):
        region = np.s_[top : top + 768, left : left + 768]
        assert len(around(data, range(top, top + 768), range(left, left + 768))[0]) < len(data) / 3
        assert np.array_equal(image.decode_view(data, view, region), image.decode_rgb(data)[region])
    with pytest.raises(FormatError, match="damaged"):
        image.decode_view(data[:-9000] + data[-5000:], view, region)


@given(st.lists(st.tuples(st.integers(0, 600), st.binary(max_size=4)), max_size=12))
def test_zlib_unpacks_the_runs_of_zeros(parts):
    data = b"".join(bytes(zeros) + rest for zeros, rest in parts)
    assert zlib.decompress(zero_runs.compress(np.frombuffer(data, np.uint8))) == data
