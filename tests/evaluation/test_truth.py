import numpy as np
import pytest

from keepsight import KeepsightError
from keepsight.evaluation.truth import read_truth

BOXES = [[10, 20.5, 30, 40], [11, 21, 31, 41]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="groundtruth.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_truth(tmp_path / name)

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
        "# by Ada\n10,20.5,30,40 # start\n11,21,31,41\n",
        "Clip 3, camera 2\n,,,\nx,y,w,h\n10,20.5,30,40\n11,21,31,41\n",
        "Frame number,Height (px),Width (px),X,Y\n1,40,30,10,20.5\n2,41,31,11,21\n",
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


def test_otb_files_are_one_based(read):
    assert read("1,1,30,40", "groundtruth_rect.2.txt").tolist() == [[0, 0, 30, 40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n\n1,2,3\n", "line 3.*has 3 values"),
        ("1O,2,3,4\n1,2,3,4\n", "line 1.*'1o' where a number belongs"),
        ("1,2,3,4\n1,2,-3,4\n", "line 2.*negative size"),
        ("n,x,y,w,h\n1,2,3,4\n", "line 2.*fewer values than the header"),
        ("1,50;2,50;3,50;4,50\n", "decimals, thousands or two numbers"),
        ("1,012\t20\t30\t40\n", "'1,012' could mark"),
        ("1.012;20,5;30;40\n", "'20,5' could mark"),
        ("#DIV/0!,2,3,4\n1,2,3,4\n", "line 1.*where a number belongs"),
        ("frame,x,y,width\n1,2,3,4\n", "names only x, y, width"),
        ("just words\n", "no line is a box"),
    ],
)
def test_a_bad_file_is_explained(read, text, message):
    with pytest.raises(KeepsightError, match=f"groundtruth.txt: .*{message}"):
        read(text)


def test_utf16_is_named(read):
    with pytest.raises(KeepsightError, match="save it as UTF-8"):
        read("1,2,3,4\n", encoding="utf-16")
