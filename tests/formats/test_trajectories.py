import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from keepsight import KeepsightError
from keepsight.formats.headerless import box_cells
from keepsight.formats.table import Row
from keepsight.formats.trajectories import read_truth

BOXES = [[10, 20.5, 30, 40], [11, 21, 31, 41]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="groundtruth.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        (boxes,) = read_truth(tmp_path / name).values()
        return boxes

    return read


@pytest.mark.parametrize(
    "text",
    [
        "10,20.5,30,40\n11,21,31,41\n",
        "10\t20.5\t30\t40\n11\t21\t31\t41",
        "  10  20.5 30 40 \n11 21 31 41\t\n",
        "10;20.5;30;40;\n11; 21; 31; 41;\n",
        "10;20,5;30;40\n11;21;31;41\n",
        "10 20,5 30 40\n11, 21, 31, 41\n",
        "10,\t20.5,\t30,\t40\n11,21 31,41\n",
        'label,x,y,w,h\n,px,px,px,px\nred car,10,20.5,30,40\n"a, b",11,21,31,41\n',
        "\ufeff10,20.5,30,40\r\n11,21,31,41\r\n",
        "\n10,20.5,30,40\n\n11,21,31,41\n,,,\n\n",
        "[10, 20.5, 30, 40]\n(11, 21, 31, 41)\n",
        '"10","20.5","30","40"\n1.1e+01,21,31,41\n',
        "```csv\n10,20.5,30,40\n11,21,31,41\n```\n",
        "# by Ada\n10,20.5,30,40 # start\n11,21,31,41\n",
        "Clip 3, camera 2\n,,,\nx,y,w,h\n10,20.5,30,40\n11,21,31,41\n",
        "Frame number,Height (px),Width (px),X,Y\n1,40,30,10,20.5\n2,41,31,11,21\n",
        "x_center,y_center,width,height\n25,40.5,30,40\n26.5,41.5,31,41\n",
        "Centre Y;Centre X;W;H\n40,5;25;30;40\n41,5;26,5;31;41\n",
        "x0,y0,x1,y1\n10,20.5,40,60.5\n11,21,42,62\n",
        "# x1 y1 x2 y2\n10 20.5 40 60.5\n11 21 42 62\n",
        "# x y w h of each frame\n10 20.5 30 40\n11 21 31 41\n",
        "x y w h\n10,20.5,30,40\n11,21,31,41\n",
        "file,width,height,xmin,ymin,xmax,ymax\n10.jpg,99,99,11,21,42,62\n9.jpg,99,99,10,20.5,40,60.5",
        'label,x,y,w,h\n"car; (red)\nor #2",10,20.5,30,40\nvan #3\t,11,21,31,41\n',
        "frame,bb_left,bb_top,bb_width,bb_height\n10,11,21,31,41\n9,10,20.5,30,40\n",
        "image_id,x,y,w,h\n2,11,21,31,41\n1,10,20.5,30,40\n",
        "time (s),x,y,w,h\n0.1,11,21,31,41\n0.05,10,20.5,30,40\n",
        "id,frame,x,y,w,h\n7,1,10,20.5,30,40\n8,2,11,21,31,41\n",
        "2,5,12,22,31,41,1,1,0.8\n1,5,11,21.5,30,40,1,1,1\n",
        "1.0,5.0,11,21.5,30,40,1.0,-1,-1,-1\n2.0,5.0,12,22,31,41,0.5,-1,-1,-1\n",
        "x;y;w;h\n10,000;20,500;30,000;40,000\n11,000;21,000;31,000;41,000\n",
        "xmin,ymin,xmax,ymax\n10,20.5,40,60.5\n11,21,42,62\n",
        "10,20.5,40,20.5,40,60.5,10,60.5\n11,40,20,21,42,30,30,62\n",
        "x1,y1,x2,y2,x3,y3,x4,y4\n10,20.5,40,20.5,40,60.5,10,60.5\n11,40,20,21,42,30,30,62\n",
    ],
)
def test_every_spelling_gives_the_same_boxes(read, text):
    assert read(text).tolist() == BOXES


@pytest.mark.parametrize(
    "row", ["NaN,NaN,NaN,NaN", "0 0 0 0", "0,0,0,0,0,0,0,0", ",,,", "-1,-1,-1,-1"]
)
def test_an_absent_row_keeps_its_place(read, row):
    boxes = read(f"1,2,3,4\n{row}\n5,6,7,8\n")
    assert np.isnan(boxes).all(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,w,h,outside\n1,2,3,4,1\n1,2,3,4,0\n",
        "x,y,w,h,lost\n1,2,3,4,1\n1,2,3,4,0\n",
        "x,y,w,h,is_visible\n1,2,3,4,0\n1,2,3,4,1\n",
        "x,y,w,h,visible\n1,2,3,4,FALSE\n1,2,3,4,TRUE\n",
        "frame,xmin,ymin,xmax,ymax\n1,1,2,4,6\n0,,,,\n",
        "x1,y1,x2,y2\n-1,-1,-1,-1\n1,2,4,6\n",
        ",,,\n1,2,3,4\n",
        "m0,0,0,0,0\n1,2,3,4\n",
    ],
)
def test_a_target_may_be_absent_at_first(read, text):
    np.testing.assert_array_equal(read(text), [[np.nan] * 4, [1, 2, 3, 4]])


@given(arrays(bool, (5, 7)).filter(np.any))
def test_a_vot_mask_gives_the_box_around_it(mask):
    runs = [len(list(run)) for _, run in itertools.groupby([False, *mask.ravel()])]
    runs[0] -= 1
    _, cells = box_cells(Row(1, ["m100", "200", "7", "5", *map(str, runs)]))
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    assert list(map(int, cells)) == [100 + x, 200 + y, width, height]


def test_corners_on_the_frame_s_edge_are_not_taken_for_motchallenge_s_rows(read):
    assert read("0,2,5,2,5,6,0,6\n1,3,5,3,5,6,1,6\n").tolist() == [[0, 2, 5, 4], [1, 3, 4, 3]]


def test_ids_are_targets_that_are_absent_where_they_have_no_row(tmp_path):
    path = tmp_path / "groundtruth.csv"
    path.write_text("frame,track_id,x,y,w,h\n3,b,5,5,9,9\n1,a,1,1,9,9\n2,a,2,2,9,9\n")
    lefts = {name: boxes[:, 0] for name, boxes in read_truth(path, 3).items()}
    np.testing.assert_equal(lefts, {"a": [1, 2, np.nan], "b": [np.nan, np.nan, 5]})
    with pytest.raises(KeepsightError, match="counted from 0 or from 1"):
        read_truth(path, 4)


@pytest.mark.parametrize("one", ["1", "1.0", '"1,0"', "1.000000000000000000e+00"])
def test_a_whole_id_is_the_same_however_it_is_written(tmp_path, one):
    path = tmp_path / "groundtruth.csv"
    path.write_text(f"seq,id,x,y,w,h\n0,{one},1,1,9,9\n1,1,2,2,9,9\n0,1.5,5,5,9,9\n")
    assert list(read_truth(path, 2)) == ["1", "1.5"]


def test_otb_files_are_one_based(read):
    assert read("1,1,30,40", "groundtruth_rect.2.txt").tolist() == [[0, 0, 30, 40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n\n1,2,3\n", "line 3.*has 3 values"),
        ("1O,2,3,4\n1,2,3,4\n", "line 1.*'1O' where a number belongs"),
        ("1,2,3,4\n1,2,-3,4\n", "line 2.*negative size"),
        ("n,x,y,w,h\n1,2,3,4\n", "line 2.*fewer values than the header"),
        ("1,50;2,50;3,50;4,50\n", "decimals, thousands or two numbers"),
        ("1,012\t20\t30\t40\n", "line 1: the comma in '1,012' could mark"),
        ("1.012;20,5;30;40\n", "'20,5' could mark"),
        ("#DIV/0!,2,3,4\n1,2,3,4\n", "line 1.*where a number belongs"),
        ("frame,x,y,width\n1,2,3,4\n", "names only x, y, width"),
        ("a,b,c,d\n1,2,3,4\n", "header 'a,b,c,d' names no box"),
        ("links oben rechts unten\n1 2 3 4\n", "names no box"),
        ("# row col height width\n1 2 3 4\n", "names only height, width"),
        ("x,y,w,h,width,height\n1,2,3,4,5,6\n", "both 'w' and 'width'"),
        ("x (%),y (%),w (%),h (%)\n1,2,3,4\n", "names no box"),
        ("cx,cy,w,h\n0.5,0.5,0.1,0.2\n", "fractions of the frame"),
        ("n,x,y,w,h\n1,2,3,4,5,6\n", "line 2.*more values than the header"),
        ("frame,x,y,w,h\n0,1,2,3,4\n0,5,6,7,8\n", "lines 2 and 3 are for the same frame"),
        ("frame,x,y,w,h\n0,1,2,3,4\n1,1,2,3,4\n3,1,2,3,4\n", "frame 2 has no row"),
        ("frame,x,y,w,h\n0,1,2,3,4\n?,1,2,3,4\n", "line 3, column 'frame', has '.' where a frame"),
        ("x,y,w,h,outside\n1,2,3,4,maybe\n", "'maybe' where 0 or 1 belongs"),
        ("1,10,20,40,20,40,60,10,60\n", "has 9 values"),
        ("m1,2,3,4,x\n", "not a VOT mask"),
        ("x,y,w,h\n1,,3,4\n", "line 2, column 'y', has an empty cell"),
        ("1,2,3,4\n7,,2,3,4\n", "line 2 has 5 values"),
        ("1,2,3,4\n1,n/a,3,4\n", "line 2, column 2, has 'n/a'"),
        ("1,2,3,4\n1,2,inf,4\n", "line 2, column 3, has 'inf'"),
        ("1,2,3,4\n1,2,3,1e999\n", "line 2, column 4, has '1e999'"),
        ("1,2,3,2,3,4,nan,4\n", "line 1, column 7, has 'nan'"),
        ("left,top,w,h\n1,2,3,4\nNaN,2,3,4\n", "line 3, column 'left', has 'NaN'"),
        ("1,1,5,5,9,9,1,1,1\n2,1,5,5,9,9,n/a,1,1\n", "line 2, column 7, has 'n/a'"),
        ("1,1,5,5,9,9,1,1,1\n2,1,5,5\n", "line 2 has 4 values"),
        ('{"seq": 0, "box": [1, 2, 3, 4]}\n', "this is JSON"),
        ("just words\n", "no line is a box"),
    ],
)
def test_a_bad_file_is_explained(read, text, message):
    with pytest.raises(KeepsightError, match=f"groundtruth.txt: .*{message}"):
        read(text)


def test_utf16_is_named(read):
    with pytest.raises(KeepsightError, match="save it as UTF-8"):
        read("1,2,3,4\n", encoding="utf-16")
