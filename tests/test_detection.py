import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from uavscenes import PredictionError, UAVScenesWarning, evaluate

from .helpers import python

WIDTH, HEIGHT = 200, 100


def rle(box):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, "F")
    pixels[box[1] : box[1] + box[3], box[0] : box[0] + box[2]] = 1
    return {"size": [HEIGHT, WIDTH], "counts": masks.encode(pixels)["counts"].decode()}


def write_truth(root, boxes, name="clip"):
    """Outlines, in the published layout."""
    (root / "test").mkdir(exist_ok=True)
    for number, (x, y, w, h) in enumerate(boxes):
        Image.new("RGB", (WIDTH, HEIGHT)).save(root / "test" / f"{name}_{number}.jpg")
        corners = np.array([(x, y), (x + w, y), (x + w, y + h), (x, y + h)]) / (WIDTH, HEIGHT)
        np.savetxt(root / "test" / f"{name}_{number}.txt", [[0, *corners.ravel()]])
    return root


def scored(root, detections):
    (root / "found.json").write_text(json.dumps(detections))
    return evaluate("detection", root, root / "found.json")


def found(image, box, score=1, **more):
    return {"image_id": image, "category_id": 1, "bbox": box, "score": score} | more


def test_ap_equals_pycocotools(tmp_path):
    generator = np.random.default_rng(0)
    boxes = np.c_[generator.integers(5, 50, (40, 2)), generator.integers(10, 40, (40, 2))]
    detections = [
        found(number, near, generator.random(), segmentation=rle([*near[:2], near[2] - 2, near[3]]))
        for number, box in enumerate(boxes[:35], 1)
        for near in (box + generator.integers(-4, 5, (2, 4))).tolist()
    ]
    truth = {
        "info": {},
        "images": [{"id": number, "width": WIDTH, "height": HEIGHT} for number in range(1, 41)],
        "annotations": [
            found(number, box, id=number, segmentation=rle(box), area=9, iscrowd=0)
            for number, box in enumerate(boxes.tolist(), 1)
        ],
        "categories": [{"id": 1}],
    }
    metrics = scored(write_truth(tmp_path, boxes), detections).metrics
    (tmp_path / "test" / "truth.json").write_text(json.dumps(truth))
    reference = COCO(tmp_path / "test" / "truth.json")
    from_file = evaluate("detection", tmp_path / "test" / "truth.json", tmp_path).metrics
    for kind, prefix in ("bbox", ""), ("segm", "mask_"):
        scorer = COCOeval(reference, reference.loadRes(detections), kind)
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
        for ours in metrics, from_file:
            assert [ours[prefix + "ap50_95"], ours[prefix + "ap50"]] == pytest.approx(scorer.stats[:2], abs=1e-9)
    assert 0.1 < metrics["mask_ap50_95"] != metrics["ap50_95"] < 0.9


def test_by_hand_and_as_ultralytics_writes_it(tmp_path):
    write_truth(tmp_path, [(10, 10, 20, 20), (50, 50, 40, 20)])
    # One of two is found, with an IoU of 0.72: half of the recalls, at five of the ten overlaps.
    metrics = scored(tmp_path, [found("clip_0", [10, 10, 20, 14.4], category_id=0)]).metrics
    assert metrics == pytest.approx({"ap50": 51 / 101, "ap50_95": 51 / 202})
    assert scored(tmp_path, []).metrics == {"ap50": 0, "ap50_95": 0}
    polygon = {"image_id": 2, "category_id": 1, "score": 1, "segmentation": [[50, 50, 90, 50, 90, 70, 50, 70]]}
    assert list(scored(tmp_path, [polygon]).metrics.values()) == pytest.approx([51 / 101] * 4)
    done = python(
        "-m",
        "uavscenes",
        "eval",
        "detection",
        tmp_path,
        "--predictions",
        tmp_path,
        "--json",
        "--report",
        tmp_path / "r.html",
    )
    assert json.loads(done.stdout)["task"] == "detection" and "Mask AP50" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("detections", "cause"),
    [
        ([found(9, [1, 1, 5, 5])], "no detection is for an image"),
        ([found(1, [1, 1, 5, float("nan")])], "NaN"),
        ([found(1, [1, 1, -5, 5])], "detection 0"),
        ([found(1, [0.1, 0.1, 0.2, 0.2])], "in pixels"),
        ([found(1, [1, 1, 5, 5], category_id=5)], "category_id 5"),
        ([{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}], "score"),
        ([found(1, [1, 1, 5, 5], segmentation={"size": [64, 64], "counts": "0"})], "mask's size"),
        ([found(1, [1, 1, 5, 5], segmentation={"size": [100, 200], "counts": [5, 5]})], "counts"),
        ([found(1, [1, 1, 5, 5], segmentation={"size": [100, 200], "counts": "55"})], "counts"),
        ([found(1, [1, 1, 5, 5], segmentation=rle([1, 1, 5, 5])), found(1, [1, 1, 5, 5])], "no segmentation"),
    ],
)
def test_faulty_detections_are_named(tmp_path, detections, cause):
    with pytest.raises(PredictionError, match=f"found.json: .*{cause}"):
        scored(write_truth(tmp_path, [(10, 10, 20, 20)]), detections)


def test_surplus_detections_and_missing_videos_are_told(tmp_path):
    write_truth(tmp_path, [(10, 10, 20, 20)], "d1c3")
    with pytest.warns(UAVScenesWarning) as caught:
        result = scored(tmp_path, [found(1, [10, 10, 20, 20]), found("other", [1, 1, 5, 5])])
    assert result.partial and result.metrics["ap50"] == 1
    assert "image other" in str(caught[0].message) and "d2c0, d3c4, d4c0, d4c6" in str(caught[1].message)


def test_images_that_are_named_by_numbers(tmp_path):
    boxes = [(10, 10, 20, 20), (50, 50, 40, 20), (100, 20, 30, 30)]
    for path in list(write_truth(tmp_path, boxes).glob("test/*")):
        path.rename(path.with_name(path.name.replace("clip_", "000")))
    for first in 0, 1:  # by name, and by id
        assert scored(tmp_path, [found(*pair) for pair in enumerate(boxes, first)]).metrics["ap50"] == 1
    with pytest.raises(PredictionError, match="image_id 1 may be an id, or an image's name"):
        scored(tmp_path, [found(1, boxes[1])])
