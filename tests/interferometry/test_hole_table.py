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
        "# positions in mm\n1500 -2000\n0 250\n-3000 1000",
        "# Units: millimetres\nx,y\n1500,-2000\n0,250\n-3000,1000",
        "x y # cm\n150 -200\n0 25\n-300 100",
        "x,y\n[cm],[cm]\n150,-200\n0,25\n-300,100",
        "x,y,unit\n1500,-2000,mm\n0,250,mm\n-3000,1000,mm",
        "x,y,unit\n1500,-2000,mm\n0,250,\n-3000,1000,",
        "1500 -2000 mm\n0 250 mm\n-3000 1000 mm",
        "1500 mm,-2000 mm\n0,250 mm\n-3000mm,1000mm",
        "# 750 nm, holes of 300 mm\nx (m),y (m)\n1.5,-2\n0,0.25\n-3,1",
        "hole,x,y\n1,1.5,-2\n2,0,0.25\n3,-3,1\nTotal,-1.5,-0.75",
        ",0,1\n0,1.5,-2.0\n1,0.0,0.25\n2,-3.0,1.0",
        'x,y\n"1,5",-2\n0,"0,25"\n-3,1',
        "x (mm);y (mm)\nmm;mm\n1.500,0;-2 000,0\n0;250\n-3,000.0;1000",
        "1,5 -2\n0 0,25\n-3 1",
        "| x | y |\n|---|---|\n| 1.5 | -2 |\n| 0 | 0.25 |\n| -3 | 1 |",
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
        ("x,y,diameter (mm)\n1,2,9\n3,4,9", "mentions 'mm'"),
        ("x,y,unit\n1,2,px\n3,4,px", "mentions 'px'"),
        ("# unit: cm\nx (mm),y (mm)\n1,2\n3,4", "in cm and in mm"),
        ("0,1\n1.5,-2.0\n0.0,0.25", "line 1 may be a hole or the columns' numbers"),
        ("x,y\n1.5,-2\n0,0.25\n-3,1\n-1.5,-0.75", "line 5 is the sum"),
        ('x (mm),y (mm)\n"1,500",20\n0,250', "thousands"),
        ("x (mm);y (mm)\n1.500;20\n0;250", "thousands"),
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
