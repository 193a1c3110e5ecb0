from pathlib import Path

import pytest

from keepsight import Detections, KeepsightError, Size
from keepsight.formats.detections import DetectorRuns, detector_runs
from keepsight.formats.rows import read_rows
from keepsight.media.base import Source

FRAMES = 12
OBJECTS = [
    (seq, *each)
    for seq in range(FRAMES)
    for each in (
        (16 + 4 * seq, 20, 40, 50, 0.75, 3, "fire truck"),
        (300, 100, 80, 90, 0.5, 0, "ox"),
    )
]


class Video(Source):
    def frames(self, start=0):
        yield from ()

    def count(self):
        return FRAMES


def table(header, row, scale=1):
    lines = [header] if header else []
    for index, (seq, *box, score, kind, label) in enumerate(OBJECTS):
        x, y, w, h = (scale * value for value in box)
        values = {"x": x, "y": y, "w": w, "h": h, "r": x + w, "b": y + h, "X": x + 1, "Y": y + 1}
        values |= {"cx": x + w / 2, "cy": y + h / 2, "n": seq, "N": seq + 1, "i": index}
        values |= {"u": (x + w / 2) / 400, "v": (y + h / 2) / 200, "uw": w / 400, "vh": h / 200}
        lines.append(row.format(**values, s=score, p=100 * score, k=kind, label=label))
    return "\n".join(lines)


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(text, files=(), start_score=0.5):
        (tmp_path / "det.txt").write_text(text, "utf-8")
        rows, video = read_rows(tmp_path / "det.txt", mot=True), Video("v.mp4", list(files))
        return detector_runs(rows, video, Size(400, 200), start_score, warnings.append)

    return read


TEXT, INDEX = ("fire truck", "ox"), ("3", "0")
MOT = "{N},-1,{X},{Y},{w},{h},{s}"
ULTRALYTICS = "{label},{k},{s},\"{{'x1': {x}, 'y1': {y}, 'x2': {r}, 'y2': {b}}}\",{n}"


@pytest.mark.parametrize(
    ("header", "row", "labels"),
    [
        ("", MOT + ",-1,-1,-1", None),
        ("", "{N}, -1, {X}, {Y}, {w}, {h}, {s}\r", None),
        ("", "{N} -1 {X} {Y} {w} {h} {s}", None),
        ("", "{n},-1,{x},{y},{w},{h},{s}", None),
        ("", MOT + ",{label}", TEXT),
        ("", MOT + ",{label},-1,-1", TEXT),
        ("", MOT + ",{k}.0", INDEX),
        ("", MOT + ",{k},-1,-1", INDEX),
        ("", MOT + ",\N{MINUS SIGN}1,-1,-1", None),
        ("", "{N} -1 {X} {Y} {w} {h} {s} {label}", TEXT),
        ("", "{N},{label},{X},{Y},{w},{h},{s}", TEXT),
        ("0,1,2,3,4,5,6", MOT, None),
        (",0,1,2,3,4,5,6", "{i}," + MOT, None),
        ("seq,x,y,w,h,detection_scores,detection_classes", "{n},{x},{y},{w},{h},{s},{k}", INDEX),
        ("seq,x,y,w,h,obj_conf,score,type", "{n},{x},{y},{w},{h},0.1,{s},{label}", TEXT),
        ("frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z", MOT + ",-1,-1,-1", None),
        ("frame,id,x,y,width,height,class,score", "{N},-1,{X},{Y},{w},{h},{k},{s}", INDEX),
        ("id,frame,x,y,width,height,score", "{i},{N},{X},{Y},{w},{h},{s}", None),
        ("frame,x1,y1,x2,y2,score", "{n},{x},{y},{r},{b},{s}", None),
        ("frame,x1,y1,x2,y2,score", "{N},{x},{y},{r},{b},{s}", None),
        ("Frame;Centre X;Centre Y;W;H;Confidence", "{n};{cx};{cy};{w};{h};{p}%", None),
        ("frame,x1,y1,x2,y2,Confidence (%)", "{n},{x},{y},{r},{b},{p}", None),
        ("frame class x_center y_center width height conf", "{n} {k} {u} {v} {uw} {vh} {s}", INDEX),
        ("image,x1,y1,x2,y2,score", r"C:\out\v_{N:04}.jpg,{x},{y},{r},{b},{s}", None),
        (
            "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index",
            "{x},{y},{r},{b},{k},{s},,{label},{n}",
            TEXT,
        ),
        (
            ",xmin,ymin,xmax,ymax,confidence,class,name,frame",
            "{i},{x},{y},{r},{b},{s},{k},{label},{n}.0",
            TEXT,
        ),
        ("name,class,confidence,box,frame", ULTRALYTICS, TEXT),
        ("", "name,class,confidence,box,frame\n" + ULTRALYTICS, TEXT),
        (
            "seq,id,x,y,width,height,angle,confidence,status,time",
            "{n},0,{x},{y},{w},{h},0,{s},tracking,\n{n},1,5,5,9,9,0,0.9,lost,",
            None,
        ),
    ],
)
def test_every_form_gives_the_same_detections(read, warnings, header, row, labels):
    runs = read(table(header, row)).recorded
    assert (list(runs), warnings) == (list(range(FRAMES)), [])
    for seq, run in runs.items():
        assert (run.scores, run.labels) == ((0.75, 0.5), labels)
        assert run.boxes[0] == pytest.approx((16 + 4 * seq, 20, 40, 50))
        assert run.boxes[1] == pytest.approx((300, 100, 80, 90))


def test_rows_may_name_the_source_s_images(read):
    runs = read("file,x,y,w,h\nimg/b.png,1,2,3,4", [Path("a.png"), Path("b.png")])
    assert runs.recorded == {1: Detections([(1, 2, 3, 4)])}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("", "{N},-1,{X},{Y},{r},{b},{s},-1,-1,-1"), "look like corners"),
        ("\n".join(f"{n},-1,{9 * n},9,{9 * n + 30},50,1" for n in range(1, 9)), "like corners"),
        (table("", MOT, scale=3), "outside the 400×200 frame; are they for another resolution"),
        (table("frame,x1,y1,x2,y2", "{n},{x},{y},{r},{b}", scale=1.5), "another resolution"),
        (table("", "{k} {u} {v} {uw} {vh}"), "YOLO's label files"),
        (table("", "{k} {u} {v} {uw} {vh} {N}"), "YOLO's label files"),
        (table("", "{N},-1,{u},{v},{uw},{vh},{s}"), "not MOTChallenge's .* in pixels"),
        (table("frame,x,y,w,h", "{N},{u},{v},{uw},{vh}"), "YOLO's centre or the top left"),
        (table("", "{N},{x},{y},{r},{b},{s}"), "name the columns"),
        (table("", "{x},{y},{r},{b},{s},{k},{N}"), "name the columns"),
        (table("", "{N},{x},{y},{r},{b},{k},{s}"), "not MOTChallenge's"),
        (table("", "{N},{x}.5,{y},{w},{h},56,{s}"), "not MOTChallenge's"),
        (table("", "{N},{k},{s},{x},{y},{w},{h}"), "not MOTChallenge's"),
        (table("frame,score,xyxy", '{n},{s},"[{x}, {y}, {r}, {b}]"'), "names no box"),
        (table("image_id,bbox", '{n},"[{x}, {y}, {w}, {h}]"'), "give the box four columns"),
        (table("", "{N},-1,{X},{Y},{w},{h},{k},{s}"), "like a class, not a score"),
        (table("x1,y1,x2,y2,score", "{x},{y},{r},{b},{s}"), "no column numbers the frames"),
        ("1,-1,11,21,30,40,1\n11,21,30,40", "line 2 has 4 values"),
        ("1,-1,11,21,-30,40,1", "line 1 has a negative size"),
        ("1,-1,,21,30,40,0.9,-1,-1,-1", "line 1, column 3, has an empty cell"),
        ("1.5,-1,11,21,30,40,1", "line 1, column 1, has '1.5' where a frame"),
        ("-1,-1,11,21,30,40,1", "line 1 is for frame -1"),
        ("seq,x,y,w,h,score\n0,1,2,3,4,1\n1,1,2,3,4,high", "line 3, column 'score', has 'high'"),
        ("500,-1,11,21,30,40,1", "up to frame 500, but v.mp4 has 12 frames"),
        ("1,-1,11,21,30,40,1," + "x" * 65, "line 1, a detection's label"),
        ("1,-1,11,21,30,40,1\n" * 1001, "1,000 detections at most"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_be_right_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(KeepsightError, match=f"det.txt: .*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("", MOT, scale=0.5), "smaller resolution"),
        (table("", "{N},-1,{X},{Y},{w},{h},{p}") + "\n1,-1,9,9,9,9,20", "start_score=50"),
        (table("", MOT) + "\n40,-1,9,9,9,9,1", "another frame rate"),
        ("frame,x1,y1,x2,y2\n4,1,2,30,40", "taken to count from 0"),
    ],
    ids=lambda value: value[:30],
)
def test_a_likely_mistake_is_pointed_out(read, warnings, text, cause):
    assert read(text).recorded
    (warning,) = warnings
    assert cause in warning


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(f"{n},-1,{5 + n % 3},9,{200 + 5 * n},150,0.9" for n in range(1, 13)),
        "\n".join(f"{n},-1,385,90,40,60,0.9" for n in range(1, 13)),
        "\n".join(f"{n},{n},{50 + n},90,200,30,0.9" for n in range(1, 13)),
        "\n".join(f"{n},{7 * n},{50 + n},90,200,30,0.9,-1,-1,-1" for n in range(1, 13)),
        "1,-1,50,60,20,30,-0.3\n2,-1,50,60,20,30,3.1",
        "1,-1,50,60,20,30,12\n2,-1,50,60,20,30,131",
    ],
    ids=[
        "a close-up",
        "at the edge",
        "a bus",
        "a bus in full rows",
        "DPM's scores",
        "unbounded scores",
    ],
)
def test_an_unusual_file_that_is_right_passes_in_silence(read, warnings, text):
    assert (len(read(text).recorded), warnings) == (len(text.splitlines()), [])


@pytest.mark.parametrize(
    "box_at",
    [
        lambda n: (120 + n, 60, 320, 180),
        lambda n: (10 + 4 * n, 10 + 2 * n, 30 + 6 * n, 40 + 4 * n),
        lambda n: (100 + n, 110, 80, 240),
        lambda n: (310 + 10 * n, 90, 20, 50),
    ],
    ids=["large", "approaching", "a whole body, half in view", "followed out of the frame"],
)
def test_a_right_file_that_resembles_a_mistake_is_read(read, box_at):
    text = "\n".join("{},-1,{},{},{},{},0.9".format(n, *box_at(n)) for n in range(FRAMES))
    assert [run.boxes[0] for run in read(text).recorded.values()] == [*map(box_at, range(FRAMES))]


@pytest.mark.parametrize(
    ("recorded", "misses"),
    [
        ([26], [27, 28, 29]),
        ([22, 23, 24, 27, 28], [25, 26, 29]),
        ([2, 7, 17], [12, 22, 27]),
        ([0, 7, 13, 21, 28], []),
    ],
    ids=["one row", "every frame", "every fifth", "uneven"],
)
def test_a_run_that_was_due_and_has_no_row_saw_nothing(recorded, misses):
    runs = DetectorRuns(dict.fromkeys(recorded, Detections([(1, 2, 3, 4)])))
    assert [seq for seq in range(30) if runs.at(seq) == Detections()] == misses


def test_a_row_without_a_box_is_a_run_that_saw_nothing(read):
    assert read("seq,x,y,w,h\n0,1,2,3,4\n3,,,,\n").recorded[3] == Detections()
