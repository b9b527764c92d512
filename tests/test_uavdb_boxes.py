import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from uavscenes import MissingDataError, UsageError
from uavscenes.uavdb import METHODS, Sam2, box_from_point

from .drones import centre, overlap, photos, scene

MODEL_FREE = [method for method in METHODS if method != "sam2-point"]
TRACES = {
    43: [46.86, 74.39, 116.21, 128.32, 141.30, 147.42, 153.30, 156.76],
    53: [9.73, 31.74, 80.09, 104.23, 124.61, 133.26, 142.55, 147.71, 154.56, 158.22],
    23: [142.78, 163.13, 174.93, 178.22],
    13: [20.25, 17.22],
    18: [147.63, 162.67, 163.29],
    -13: [243.77, 243.12],
}


def rings(means):
    """An image whose squares of side 8, 13, 18 ... around (100, 100) have these means."""
    pixels, inner, total = np.full((200, 200), round(means[-1]), np.uint8), np.zeros((200, 200), bool), 0
    for step, mean in enumerate(means):
        side = 8 + 5 * step
        square = np.zeros_like(inner)
        square[100 - side // 2 :, 100 - side // 2 :][:side, :side] = True
        count, wanted = (square & ~inner).sum(), round(mean * side**2) - total
        pixels[square & ~inner] = wanted // count + (np.arange(count) < wanted % count)
        inner, total = square, total + wanted
        assert pixels[square].mean() == pytest.approx(mean, abs=0.01)
    return pixels


@pytest.mark.parametrize(("side", "means"), TRACES.items())
def test_pic_stops_where_the_papers_traces_do(side, means):
    assert box_from_point(rings(means), (100, 100), "pic") == (*[100 - abs(side) // 2] * 2, *[abs(side)] * 2)


def test_the_released_script_differs_from_the_paper():
    bright = np.zeros((100, 2000), np.uint8)
    bright[45:55, 95:105] = 255
    narrow = bright[:, :1920]
    assert box_from_point(narrow, (100.9, 50.9), "pic-released") == (91, 41, 18, 18)
    assert box_from_point(narrow, (100, 50), "pic")[2] == 43  # 25500 / 38**2 - 25500 / 43**2 is the first under 4
    assert box_from_point(bright, (100, 50), "pic-released") == (82, 32, 36, 36)
    assert box_from_point(255 - narrow, (100, 50), "pic-released")[2] == 42  # 4.4 from 28 to 32, 7.2 to 38, 3.2 to 42
    assert box_from_point(narrow, (0, 0), "pic-released") == (1, 1, 8, 8)


def test_the_papers_other_baselines():
    pixels = np.full((200, 200, 3), 200, np.uint8)
    pixels[90:104, 85:115], pixels[76:80, 76:80] = 30, 30
    assert box_from_point(pixels, (100, 100), "fixed") == (75, 75, 50, 50)
    assert box_from_point(pixels, (100, 100), "fixed", size=18) == (91, 91, 18, 18)
    assert (
        box_from_point(pixels, (100, 100), "threshold")
        == box_from_point(pixels, (100, 100), "grabcut")
        == (85, 90, 30, 14)
    )
    assert box_from_point(pixels, (160, 160), "threshold") == (135, 135, 50, 50)


@pytest.mark.parametrize("level", [30, 250])
@pytest.mark.parametrize("width", [9, 14, 25, 50, 100, 170])
@pytest.mark.parametrize("corner", [(200, 150), (0, 0), (3, 200)])
def test_the_default_finds_synthetic_targets(level, width, corner):
    box = (*corner, width, max(8, width * 2 // 3))
    point = centre(box) + np.multiply(box[2:], (0.13, -0.1))
    assert overlap(box_from_point(scene(box, level, (640, 480)), point), box) > (0.55 if width < 20 else 0.75)


@pytest.mark.parametrize(("name", "least"), [("rgb", 0.70), ("thermal", 0.60)])
def test_the_default_on_real_images(real_data, name, least):
    items, generator = photos(real_data, name), np.random.default_rng(0)

    def mean(stray, scale=1):
        total = 0
        for pixels, box in items:
            pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
            point = centre(box) + box[2:] * generator.uniform(-stray, stray, 2)
            total += overlap(box_from_point(pixels, scale * point), scale * box)
        return total / len(items)

    centred = mean(0)
    assert centred >= least and mean(0.15) >= centred - 0.03
    assert mean(0.15, 3) >= least - 0.03


def test_other_frames_find_a_target_in_clutter():
    clutter = cv2.resize(np.random.default_rng(1).integers(0, 200, (30, 40, 1), np.uint8), (320, 240))[
        ..., None
    ].repeat(3, 2)
    box = (130, 100, 60, 40)
    frame, *others = (scene((x, *box[1:]), 90, background=clutter) for x in (130, 60, 210))
    assert overlap(box_from_point(frame, centre(box)), box) < 0.6
    assert overlap(box_from_point(frame, centre(box), backgrounds=others), box) > 0.8
    assert box_from_point(frame, centre(box), backgrounds=[255 - frame]) == box_from_point(frame, centre(box))


@pytest.mark.parametrize("method", MODEL_FREE)
@given(st.integers(2, 40), st.integers(2, 40), st.floats(-0.2, 1.2), st.floats(-0.2, 1.2), st.sampled_from([1, 256]))
def test_any_point_near_any_image_gives_a_box_inside_it(method, width, height, x, y, levels):
    pixels = np.random.default_rng(width).integers(0, levels, (height, width, 3), np.uint8)
    left, top, across, down = box_from_point(pixels, (x * width, y * height), method, size=12)
    assert left >= 0 and top >= 0 and 1 <= across <= width - left + 1e-9 and 1 <= down <= height - top + 1e-9


@pytest.mark.parametrize("method", MODEL_FREE)
def test_grey_alpha_and_tensors_give_the_same_box(method):
    grey = scene((100, 100, 30, 20))[..., 0]
    rgb = np.dstack([grey] * 3)
    forms = grey, rgb, np.dstack([rgb, grey * 0]), torch.from_numpy(rgb), np.asfortranarray(rgb)
    assert len({box_from_point(pixels, (115, 110), method) for pixels in forms}) == 1


def test_bad_arguments_name_their_cause():
    pixels = scene((100, 100, 30, 20))
    for arguments, cause in [
        ((pixels / 255, (9, 9)), "uint8"),
        ((pixels.transpose(2, 0, 1), (9, 9)), "H x W x 3"),
        ((pixels, (100, 300)), "outside the image of 320 x 240"),
        ((pixels, (np.nan, 3)), "outside"),
        ((pixels, (1, 2, 3)), "x and y"),
        ((pixels, (9, 9), "PIC"), "one of contrast"),
    ]:
        with pytest.raises(UsageError, match=cause):
            box_from_point(*arguments)


@pytest.fixture(scope="module")
def sam():
    return Sam2()


def test_sam2_finds_the_exact_shape_also_at_a_corner(sam):
    boxes = [(140, 100, 50, 30), (0, 0, 40, 40), (60, 20, 170, 120)]
    images = [scene(box) for box in boxes]
    masks = sam.masks(images, [box_from_point(pixels, centre(box)) for pixels, box in zip(images, boxes, strict=True)])
    for pixels, box, mask in zip(images, boxes, masks, strict=True):
        truth, found = pixels[..., 0] == 40, mask.in_image(320, 240)
        assert not mask.failed and overlap(mask.box, box) > 0.85 and (truth & found).sum() / (truth | found).sum() > 0.8
        assert mask.box == cv2.boundingRect(np.ascontiguousarray(found, np.uint8))


def test_sam2s_boxes_on_real_images(sam, real_data):
    images, boxes = zip(*photos(real_data, "rgb")[::6], strict=True)
    masks = sam.masks(images, [box_from_point(pixels, centre(box)) for pixels, box in zip(images, boxes, strict=True)])
    assert np.mean([overlap(mask.box, box) for mask, box in zip(masks, boxes, strict=True)]) > 0.66


def test_a_failed_mask_is_its_box(sam, monkeypatch):
    monkeypatch.setattr(sam, "_logits", lambda windows, **_: (np.full((1, 3, 96, 96), -9, np.float32), np.ones((1, 3))))
    (mask,) = sam.masks([scene((9, 9, 9, 9))], [(310.4, 20.6, 30, 10)])
    assert (mask.box, mask.failed, mask.pixels.all()) == ((310, 21, 10, 10), True, True)


def test_sam2_from_the_point_alone():
    pixels = scene((0, 0, 0, 0), 130)
    pixels[100:140, 120:190] = 20
    assert overlap(box_from_point(pixels, (150, 120), "sam2-point"), (120, 100, 70, 40)) > 0.9


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(MissingDataError, match=f"{tmp_path}: cannot be loaded"):
        Sam2(tmp_path)
