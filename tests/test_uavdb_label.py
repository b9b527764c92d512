import json
import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools.coco import COCO
from ruamel.yaml import YAML
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from uavscenes import FormatError, MissingDataError, UAVScenesError, UAVScenesWarning, UsageError
from uavscenes.formats import coco, yolo
from uavscenes.formats.point_track import decode_point_track
from uavscenes.uavdb import UAVDBDataset, catalogue, label
from uavscenes.uavdb.plan import read_points, sampled
from uavscenes.uavdb.sheet import doubtful_first

from .drones import centre, overlap, path_box, scene, write_points, write_video
from .helpers import REPOSITORY, contents, kill_when, python
from .test_text_formats import SAVED_AS

POINTS = "frame,x,y\n1,10.5,20.25\n2,0,0\n4,30.5,40.5\n"


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "my flight é.avi")


@pytest.fixture
def points(tmp_path):
    return write_points(tmp_path / "points.txt", range(1, 46))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def assert_on_target(labels, frames):
    assert [found.frame for found in labels] == list(frames)
    assert all(overlap(found.box, path_box(found.frame)) > 0.7 for found in labels)


@pytest.mark.filterwarnings("ignore::uavscenes.errors.UAVScenesWarning")
@pytest.mark.parametrize(("name", "count"), [("d1c0", 291), ("d1c3", 348), ("d3c2", 1067)])
def test_real_trajectories_give_the_papers_counts(real_data, name, count):
    track = read_points(real_data / "drones" / "trajectories" / f"{name}.txt")
    assert len(sampled(track.points, catalogue.EVERY)) == count
    assert list(track.disputed) == [12770] * (name == "d3c2")


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("text", [POINTS, POINTS.partition("\n")[2]])
def test_points_as_users_save_them(save, text):
    assert decode_point_track(save(text).encode()).points == {1: (10.5, 20.25), 2: None, 4: (30.5, 40.5)}


def test_other_ways_to_write_points():
    assert decode_point_track(b"Y;X;Frame No.\n2;3;7\n;;8\nnan;NaN;9\n").points == {7: (3, 2), 8: None, 9: None}
    assert decode_point_track(b"file,x,y\nimages\\my 1.JPG,3,4\n").points == {"my 1.JPG": (3, 4)}
    assert decode_point_track(b"frame,cx,cy,w,h,Visible\n1,3,4,9,9,1\n2,5,6,9,9,0").points == {1: (3, 4), 2: None}
    for text, cause in [
        (b"1 .5 .5", "in pixels"),
        (b"1.5 3 4", "line 1.*whole"),
        (b"1,3,\n", "line 1"),
        (b"1 0 0", "no frame"),
        (b"frame,x,y,w,h\n1,3,4,9,9", "corner"),
    ]:
        with pytest.raises(FormatError, match=cause):
            decode_point_track(text)


@pytest.mark.parametrize(
    "decode", [decode_point_track, lambda data: yolo.decode_objects(data, 9, 9), coco.decode_detections]
)
@given(data=st.binary(max_size=40) | st.text('0123456789.-,; \n"[]{}:e', max_size=60).map(str.encode))
def test_arbitrary_bytes_raise_only_our_error(decode, data):
    try:
        assert decode(data) is not None
    except UAVScenesError as error:
        assert str(error)


@given(arrays(bool, (6, 7)).filter(np.any))
def test_an_outline_covers_its_mask_with_holes_filled(mask):
    from scipy.ndimage import binary_fill_holes

    drawn = coco.decode_mask(coco.from_polygons([(yolo.outline(mask) * 9).ravel().tolist()], 63, 54))[4::9, 4::9]
    assert (drawn >= mask).all() and (drawn > binary_fill_holes(mask)).sum() <= 1


def test_a_video_becomes_yolo_and_coco(video, points, out):
    done = python("-m", "uavscenes", "label", video, "--points", points, "--out", out, "--quiet")
    assert (done.returncode, done.stderr) == (0, "") and "4 train, 1 val" in done.stdout
    for top in out, out / "segment":
        config = YAML().load(top / "data.yaml")
        assert config["names"] == {0: "drone"} and [path.name for path in (top / config["val"]).iterdir()] == [
            "my flight é_000041.jpg"
        ]
    read = COCO(out / "annotations" / "train.json")
    assert [image["frame"] for image in read.imgs.values()] == [1, 11, 21, 31]
    for entry in read.anns.values():
        image = read.imgs[entry["image_id"]]
        truth, mask = cv2.imread(str(out / "images" / "train" / image["file_name"]))[..., 0] < 80, read.annToMask(entry)
        assert overlap(entry["bbox"], path_box(image["frame"])) > 0.7 and not entry["mask_failed"]
        assert (truth & mask).sum() / (truth | mask).sum() > 0.7 and entry["area"] == mask.sum()
        text = f"labels/train/{image['file_name'][:-4]}.txt"
        _, x, y, w, h = np.loadtxt(out / text) * (1, 320, 240, 320, 240)
        assert [x - w / 2, y - h / 2, w, h] == pytest.approx(entry["bbox"], abs=0.01)
        corners = np.loadtxt(out / "segment" / text)[1:].reshape(-1, 2) * (320, 240)
        assert [*corners.min(axis=0), *np.ptp(corners, axis=0)] == pytest.approx(entry["mask_bbox"], abs=0.01)
    assert Image.open(out / "sheets" / "my flight é.jpg").width == 5 * 152

    flipped = v2.Compose([v2.RandomHorizontalFlip(1), v2.Resize((120, 160))])
    for root in out, out / "segment":
        dataset = UAVDBDataset(root, masks=True, transform=flipped)
        images, targets = next(iter(DataLoader(dataset, 2, collate_fn=dataset.collate)))
        x, y, w, h = path_box(11)
        assert images[1].shape == (3, 120, 160) and images[1][0][targets[1]["masks"][0] > 0].median() < 0.3
        assert torch.allclose(targets[1]["boxes"], torch.tensor([[320 - x - w, y, 320 - x, y + h]]) / 2, atol=1.5)


def test_frames_are_matched_by_number(video, tmp_path, out):
    rows = write_points(tmp_path / "p.txt", [frame for frame in range(45, 0, -1) if frame not in (5, 21)])
    rows.write_text(rows.read_text() + "31 200 200\n")
    with pytest.warns(UAVScenesWarning, match="two different points.*31"):
        assert_on_target(label(video, rows, out, masks=False).labels, [1, 11, 41])
    sparse, from_zero = (
        write_points(tmp_path / "s.txt", [3, 17, 44]),
        write_points(tmp_path / "z.txt", range(1, 46), -1),
    )
    assert_on_target(label(video, sparse, out, masks=False, name="sparse").labels, [3, 17, 44])
    assert_on_target(label(video, from_zero, out, masks=False, name="zero", every=20).labels, [1, 21, 41])
    ids = [
        image["id"] for part in ("train", "val") for image in COCO(out / "annotations" / f"{part}.json").imgs.values()
    ]
    assert sorted(ids) == list(range(1, 10))


def test_a_folder_by_number_and_by_name(tmp_path, out):
    (folder := tmp_path / "shots").mkdir()
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(scene(path_box(2))).save(folder / "cam3_2.png")
    Image.fromarray(scene(path_box(3))).save(folder / "cam3_3.JPG")
    Image.fromarray(np.rot90(scene(path_box(10)))).save(folder / "cam3_10.jpg", exif=exif)
    (folder / "cam3_11.jpg").write_bytes((folder / "cam3_3.JPG").read_bytes()[:900])
    report = label(folder, write_points(tmp_path / "p.txt", [2, 3, 10, 11]), out, masks=False, split="test")
    assert_on_target(report.labels, [2, 3, 10])
    assert "cam3_11.jpg: the JPEG is damaged" in str(*report.errors)
    assert (out / "images/test/shots_cam3_3.jpg").read_bytes() == (folder / "cam3_3.JPG").read_bytes()
    assert cv2.imread(str(out / "images/test/shots_cam3_10.jpg")).shape == (240, 320, 3)
    with pytest.raises(UsageError, match="--offset -1"):
        label(folder, write_points(tmp_path / "p.txt", [2, 3, 10, 11], 1), out, masks=False)
    (tmp_path / "p.txt").write_text("image,x,y\ncam3_2.png,{},{}\n".format(*centre(path_box(2))))
    (found,) = label(folder, tmp_path / "p.txt", out, masks=False, name="named").labels
    assert found.split == "train" and overlap(found.box, path_box(2)) > 0.7


def test_the_papers_videos_keep_their_names_and_splits(video, tmp_path, out):
    assert [list(catalogue.SPLIT_OF.values()).count(split) for split in catalogue.SPLITS] == [12, 4, 5]
    (folder := tmp_path / "dataset4" / "detections").mkdir(parents=True)
    label(video, write_points(folder / "cam0.txt", range(8, 46)), out, masks=False, method="pic")
    assert sorted(path.name for path in out.glob("images/test/*")) == [f"d4c0_{k}.jpg" for k in range(4)]


def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, out):
    video, points = write_video(tmp_path / "v.avi", 60), write_points(tmp_path / "p.txt", range(1, 61))
    label(video, points, tmp_path / "whole", masks=False, every=1)
    command = "-m", "uavscenes", "label", video, "--points", points, "--out", out, "--no-masks", "--every", 1
    kill_when(lambda: len(list(out.glob("images/*/*.jpg"))) > 3, *command)
    assert not (out / "annotations").exists()
    with (out / "records" / "v.jsonl").open("a") as stream:
        stream.write('{"id":')
    assert "were kept" in python(*command).stdout
    assert contents(out) == contents(tmp_path / "whole")


def test_corrections_are_kept_and_nothing_is_replaced_unasked(video, points, out):
    label(video, points, out, masks=False, name="a")
    (out / "labels/train/a_000011.txt").write_text("0 0.5 0.5 0.1 0.1\r\n")
    (out / "images/train/a_000021.jpg").unlink()
    before = contents(out)
    assert label(video, points, out, masks=False, name="a").written == 0 and contents(out) == before
    with pytest.raises(UsageError, match="differ in: method"):
        label(video, points, out, masks=False, name="a", method="pic")
    label(video, points, out, masks=False, name="b")
    stored = json.loads((path := out / "annotations/train.json").read_text())
    assert len(stored["images"]) == 7 and stored["annotations"][1]["bbox"] == [144, 108, 32, 24]
    path.write_text(json.dumps(stored))
    with pytest.raises(UsageError, match="edited"):
        label(video, points, out, masks=False, name="c")
    (out / "records/b.jsonl").unlink()
    with pytest.raises(UsageError, match=r"b_000001\.txt exists"):
        label(video, points, out, masks=False, name="b")
    label(video, points, out, masks=False, name="a", every=40, overwrite=True)
    assert [path.name for path in sorted(out.rglob("a_*.jpg"))] == ["a_000001.jpg", "a_000041.jpg"]


def test_inputs_that_do_not_fit_are_named(video, points, tmp_path, out):
    label(video, points, out, masks=False)
    before = contents(out)
    (wrong := tmp_path / "wrong.txt").write_text("1 1500 900\n")
    assert "outside the image of 320 x 240" in str(*label(video, wrong, out, masks=False, overwrite=True).errors)
    assert contents(out) == before
    with pytest.warns(UAVScenesWarning, match="ends before 2 frame.* from 51"):
        label(video, write_points(wrong, range(1, 70)), tmp_path / "other", masks=False, name="long", split="test")
    (cut := tmp_path / "cut.avi").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    report = label(cut, points, out, masks=False)
    assert "cut short" in str(*report.errors) and report.written >= 2
    with pytest.raises(FormatError, match="not a video"):
        label(shutil.copy(points, tmp_path / "text.mp4"), points, out)
    with pytest.raises(UsageError, match="--name"):
        label(video, points, out, name="../up")


def test_a_mended_point_joins_the_labels_that_are_done(video, points, out):
    good = points.read_text()
    points.write_text(re.sub(r"(?m)^11[ ,].*", "11 9999 100", good))
    assert len(label(video, points, out, masks=False, name="a").errors) == 1
    (corrected := out / "labels/train/a_000021.txt").write_text("0 0.5 0.5 0.1 0.1")
    points.write_text(good)
    report = label(video, points, out, masks=False, name="a")
    assert (report.written, len({at.id for at in report.labels}), corrected.read_text()) == (1, 5, "0 0.5 0.5 0.1 0.1")
    assert len(COCO(out / "annotations/train.json").imgs) == 4
    with pytest.raises(UsageError, match="differ in: frames and points"):
        label(video, write_points(points, range(1, 46), 1), out, masks=False, name="a")


def test_no_frame_gets_into_two_splits_or_another_class(video, points, tmp_path, out):
    label(video, points, out, masks=False)
    with pytest.raises(UsageError, match="frame 21 would be in both train and val"):
        label(video, write_points(tmp_path / "few.txt", range(1, 25)), out, masks=False, name="again")
    (tmp_path / "data.yaml").write_text("names: [bird, drone]")
    with pytest.raises(UsageError, match="class 0 is 'bird'"):
        label(video, points, tmp_path, masks=False)
    with pytest.raises(UsageError, match="device 'gpu'"):
        label(video, points, tmp_path / "other", device="gpu")


def test_raw_thermal_and_turned_pngs_through_a_link(tmp_path, out):
    (folder := tmp_path / "shots").mkdir()
    raw, exif = 7000 + scene(path_box(1))[..., 0].astype(np.uint16) // 2, Image.Exif()
    raw[5, 5], exif[274] = 65535, 6
    Image.fromarray(raw).save(folder / "1.png")
    Image.fromarray(np.rot90(scene(path_box(2)))).save(folder / "2.png", exif=exif)
    (tmp_path / "d1c3").symlink_to(folder)
    report = label(tmp_path / "d1c3", write_points(tmp_path / "p.txt", [1, 2]), out, masks=False)
    assert_on_target(report.labels, [1, 2])
    assert report.name == "d1c3"


def test_a_later_record_is_refused_and_version_1_opens(video, points, out):
    (out / "records").mkdir(parents=True)
    (out / "train").mkdir()
    Image.fromarray(scene(path_box(1))).save(out / "train" / "a_1.jpg")
    (out / "train" / "a_1.txt").write_text("0 0.5 0.5 0.25 0.25")
    mask = coco.encode_mask(np.ones((240, 320), bool))["counts"]
    stored = (
        '{"version":1,"settings":{},"first_id":7,"count":1}\n{"id":7,"frame":1,"stem":"a_1","split":"train","width":320,'
        f'"height":240,"point":[160,120],"box":[120,90,80,60],"certainty":0.5,"mask":{json.dumps(mask)}}}\n'
    )
    (out / "records" / "a.jsonl").write_text(stored)
    sample = UAVDBDataset(out, masks=True)[0]
    assert sample["image_id"] == 7 and sample["masks"].all() and sample["boxes"].tolist() == [[120, 90, 200, 150]]
    (out / "records" / "a.jsonl").write_text(stored.replace('"version":1', '"version":2'))
    with pytest.raises(FormatError, match=r"a\.jsonl: its format version is 2"):
        UAVDBDataset(out)


def test_the_manuals_python_runs(video, points, tmp_path, monkeypatch, capsys):
    video.rename(tmp_path / "cam0.mp4"), points.rename(tmp_path / "cam0.txt")
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "uavdb.md").read_text(), re.DOTALL):
        exec(block, {})
    assert "5 torch.Size([3, 240, 320])" in capsys.readouterr().out


def test_the_published_layout(tmp_path):
    (tmp_path / "val").mkdir()
    for number, text in (10, "0 0.5 0.5 0.25 0.5\n"), (2, ""):
        Image.fromarray(scene(path_box(1))).save(tmp_path / "val" / f"d1c1_{number}.jpg")
        (tmp_path / "val" / f"d1c1_{number}.txt").write_text(text)
    empty, full = UAVDBDataset(tmp_path, "val")
    assert (empty["boxes"].shape, full["name"], full["labels"].tolist()) == ((0, 4), "d1c1_10", [1])
    assert full["boxes"].tolist() == [[120, 60, 200, 180]] and 0.4 < full["image"].mean() < 0.7
    with pytest.raises(MissingDataError, match="splits there: val"):
        UAVDBDataset(tmp_path)
    with pytest.raises(MissingDataError, match="without a mask"):
        UAVDBDataset(tmp_path, "val", masks=True)
    (tmp_path / "val" / "d1c1_2.txt").write_text("0 160 120 9 9")
    with pytest.raises(FormatError, match=r"d1c1_2\.txt: line 1: expected shares"):
        UAVDBDataset(tmp_path, "val")


def test_on_a_real_clip_the_least_certain_labels_are_those_before_trees(real_data, tmp_path, out):
    boxes = np.loadtxt(real_data / "drones/clips/V_DRONE_001.boxes.txt", delimiter=",")
    np.savetxt(tmp_path / "p.txt", np.c_[1:302, boxes[:, :2] + boxes[:, 2:] / 2])
    labels = label(real_data / "drones/clips/V_DRONE_001.mp4", tmp_path / "p.txt", out, masks=False).labels
    # The authors' boxes are about twice the drone's area.
    assert len(labels) == 31 and all(0.25 < overlap(found.box, boxes[found.frame - 1]) < 0.85 for found in labels)
    assert all(141 <= found.frame <= 191 for found in doubtful_first(labels)[:4])
