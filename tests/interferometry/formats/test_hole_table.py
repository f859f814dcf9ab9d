import pytest

import pirates_fast as pf
from pirates_fast.interferometry.data.masks import mask_holes


@pytest.mark.parametrize(
    "text",
    [
        "y/cm x/cm\n-200 150\n25 0\n100 -300\n",
        "1.5 -2\n0 0.25\n-3 1\n",
        "\ufeffx,y\r\n1.5,-2\r\n\r\n0,.25\r\n-3,1e0",
        "My mask\nhole;Y (m);X (m)\nA;-2;1,5\nB;0,25;0\nC;1;−3\n;;\n",
        "# u_mm v_mm diameter\n1500 -2000 9 # first\n0 250 9\n-3000 1000 9\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "mask.txt").write_text(text, "utf-8")
    assert mask_holes(tmp_path / "mask.txt").tolist() == [[1.5, -2], [0, 0.25], [-3, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 1.5 -2\n2 0 1\n", "names x and y"),
        ("1,5,-2,5\n0,5,1,5\n", "names x and y"),
        ("x y\n1 2\n3 nan\n4 5", "line 3"),
        ("1 n/a\n3 4\n4 5", "line 1"),
        ("x,y\n,2\n3,4\n4,5", "line 2"),
        ("# positions in mm\n1 2\n3 4", "mentions 'mm'"),
        ("r theta\n1 2\n3 4", "mentions 'theta'"),
        ("x (px),y (px)\n1,2\n3,4", "'px'"),
        ("1 2\n3 4\n1 2", "twice"),
        ("", "number of holes"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, text, cause):
    (tmp_path / "mask.txt").write_text(text)
    with pytest.raises(pf.InputError, match=cause):
        mask_holes(tmp_path / "mask.txt")
