"""Text tables, in forms that could be misread in silence."""

import csv
import io
import random

import numpy as np
import pytest

from plait import _core
from plait.io import _text, read_points, read_table


@pytest.fixture(params=[None, 1, 40], ids=["whole", "lines", "blocks"])
def save(tmp_path, monkeypatch, request):
    """Saves a table. Small blocks part its rows, as a large file's are parted."""
    if request.param:
        monkeypatch.setattr(_text, "_FIRST_BYTES", 50 * (request.param > 1))
        monkeypatch.setattr(_text, "_BLOCK_BYTES", request.param)

    def save(text):
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cell,donor,type,u,v\nAC,d1,T,1.5,2\nGT,d2,B,3,4\n", ["u", "v"]),
        ("AC,d1,T,1.5,2\nGT,d2,B,3,4\n", ["3", "4"]),
        ("1,5 2,0\n3,0 4,0\n", ["0", "1"]),
        (",0,1\n0,1.5,2\n1,3,4\n", ["0", "1"]),
        (",u,v\n,1.5,2\n,3,4\n", ["u", "v"]),
        ('"u" "v"\n"a" 1.5 2\n"b" 3 4\n', ["u", "v"]),
        ('"u\n(m)",v,note\n1.5,2,"one\n\n#two"\n3,4,5" pipe\n', ["u (m)", "v"]),
        ("Date,2024,\nid,u,v\n101,1.5,2\nBM1,3,4\n", ["u", "v"]),
        ("North field, second pass\nwidth,length\n1.5,2\n3,4,\n", ["width", "length"]),
        ("sep=;\nsite;u;v\n12 34;1,5;2\nb, c;3;4\n", ["u", "v"]),
        ("name,u,v\nb,1.5,2\n# a note,,\nc,3,4\n", ["u", "v"]),
        ('name,u,v\n"# of cells",1.5,2\n"% live",3,4\n', ["u", "v"]),
        ("id,u,v\n-,-,-\na,1.5,2\nb,3,4\n", ["u", "v"]),
        ("%CD3,%CD4\n1.5,2\n3,4\n", ["%CD3", "%CD4"]),
        ("Operator,Ann\n\nu,v\n1.5,2\n3,4\n", ["u", "v"]),
        ("part;u;v\n101.200.300;1.5;2\n101.200.301;3;4\n", ["u", "v"]),
        ("u,v,live\n1.5,2,True\n3,4,False\n", ["u", "v"]),
        ("well,u,v\nPlate 1 row 2,1.5,2\n1_2,3,4\n", ["u", "v"]),
        ("u,v,note\n1.5,2,\n,,\n3,4,late\n", ["u", "v"]),
        ("u\tv\nrow\t1.5\t2\nnext\t3\t4\n", ["u", "v"]),
        ("# a comment\n" * 2000 + "u,v\n1.5,2\n3,4\n", ["u", "v"]),
    ],
    ids=range(21),
)
def test_a_table_gives_the_clean_values(save, text, names):
    table = read_table(save(text))
    assert (table.values.tolist(), table.names) == ([[1.5, 2], [3, 4]], names)


@pytest.mark.parametrize("header", ["x|y|z|name\n", ""])
@pytest.mark.parametrize(
    ("delimiter", "marks"),
    [(",", ",.-"), ("\t", ",.-"), (" ", ",.-"), (";", ".,-"), (";", "\xa0,\u2212"), (";", "'.-")],
)
def test_thousands_are_read_where_a_value_shows_their_mark(save, header, delimiter, marks):
    points = [[6259242.79, -1020, 0.5], [975, 1200, -3.25]]
    written = str.maketrans(",.-", marks)
    rows = [[*(f"{v:,}".translate(written) for v in row), 'a "1,000"\u2212'] for row in points]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    found, fields = read_points(save(header.replace("|", delimiter) + file.getvalue()))
    assert found.tolist() == points
    assert [labels.tolist() for labels in fields.values()] == [[rows[0][3]] * 2]


def test_no_row_is_taken_for_a_title(save):
    assert read_table(save("a,1.5\n" * 1500)).values.shape == (1500, 1)
    for first in ("NA,NA,3", ",,3", "NA,NA,NA", '1," ",3'):
        for header in ("", "a,b,c\n"):
            assert read_table(save(f"{header}{first}\n4,5,6\n")).values.shape == (2, 3), first


def test_a_row_of_units_is_skipped(save):
    points, _ = read_points(save("name,x,y,z\n-,m,m,m\na,1,2,3\n"))
    assert points.tolist() == [[1, 2, 3]]


def test_a_wide_table(save):
    row = ",".join(["0.123456789012345"] * 9000) + "\n"
    assert read_table(save(2 * row)).values.shape == (2, 9000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,u\na,1\nb,2\nTotal,3\n", "last row is labelled 'Total'"),
        ("name,u\na,1\n#2,2\n", "line 3 may be a comment or a row"),
        ("0,1\n1.5,2.0\n3.0,4.0\n", "line 1 may be a header or a row"),
        ("u;v\n975;1\n1.200;2\n", "line 3: 1.200 may be decimals or thousands"),
        ("u,v\n1,12%\n2,15%\n", "line 2 has '12%'"),
        ("u,v\n1,(2.5)\n2,3\n", "line 2 has '.2.5.' .*; save the file without number formats"),
        ('u,v\n"1,234.5",1\n"1,5",2\n', "line 3 has '1,5'"),
        ("u;v\n1.234,5;1\n12.34;2\n", "line 3 has '12.34'"),
        ("u;v\n1,5;1\n1.020;2\n", "line 3 has '1.020' .* give decimal"),
        ("u,v\n1.234,2.345\n1.234.567,3.456\n", "line 3: 1.234.567 may be decimals"),
        ("part;mass\n101.200.300;1.234\n101.200.301;2.345\n", "line 2: 101.200.300 may be"),
        ("id,CD3\ns1,ND\ns2,2.5\ns3,5.5\n", "lines 1 and 2 may both hold the names"),
        ("id,CD3\n\ns1,<LOD\n\ns2,2.5\n", "lines 1 and 3 may both hold the names"),
        ("id,u,v\ns1,-,-\ns2,2.5,1\n", "lines 1 and 2 may both hold the names"),
        ("id,u,v\ns1,ND,1\ns2,2.5,1\n", "line 2 has 'ND'"),
        ("sample,400,410\na,0.1,0.2\nb,0.4,0.5\n", "line 1 may be a header or a row"),
        ('"","1","2"\na,1,2\nb,4,5\n', "line 1 may be a header or a row"),
        ("country,2019,2020\nChad,7,2\nPeru,4,5\n", "line 1 may be a header or a row"),
        ("400,410,420\n0.1,0.2,0.3\n", "line 1 may be a header or a row"),
        ("time,1,2\n0,0.1,0.2\n1,0.4,0.5\n", "line 1 has 'time' .* give header"),
        ("a,b\n" + "1.5,ND\n" * 1200 + "2.5,3\n", "line 2 has 'ND'"),
        ("a,melting point\n1,2.5\n2,ND\n", "line 3 has 'ND'"),
        ("kind,a,b\nevents,1,2\n% live,3,4\n", "line 3 may be a comment or a row"),
        ("kind,a,b\nevents,1,2\n# of cells,3,\n", "line 3 may be a comment or a row"),
        ("u,v\n1,2\n3,4\x005\n", "line 3 has a null byte"),
        ("u,v\n1,0.5\n2,low\n3,low\n", "line 3 has 'low'"),
        ("u,v\n1,5,2\n3,5,4\n", "line 1: the header names 2 columns, but the rows have 3"),
        ("u,v,w\n1\n4,5,6\n7,8,9\n", "declares 1 rows, but holds 2"),
        ("u,v,w\n1,2\n4,5,6\n7,8,9\n", "line 2 has 2 values, not 3"),
        ('u,name\n1,"a\n2,b\n3,c\n', "line 2 has a quote that is not closed"),
    ],
    ids=range(30),
)
def test_what_is_ambiguous_is_named(save, text, words):
    with pytest.raises(ValueError, match=words):
        read_table(save(text))


@pytest.mark.parametrize(
    ("text", "options", "names", "values"),
    [
        ("sample,400,410\na,0.1,0.2\n", {"header": True}, ["400", "410"], [[0.1, 0.2]]),
        ("Date,2024\nBy,Ann\nu,v\nm,s\n1,2\n", {"header": 3}, ["u", "v"], [[1, 2]]),
        ("Title\n0,1\n1.5,2.5\n", {"header": False}, ["0", "1"], [[0, 1], [1.5, 2.5]]),
        ("u\n1,5\n2,5\n", {"separator": ";"}, ["u"], [[1.5], [2.5]]),
        ("u:v\n1:2\n", {"separator": ":"}, ["u", "v"], [[1, 2]]),
        ("u\tv\n1,234\t5\n", {"decimal": ","}, ["u", "v"], [[1.234, 5]]),
        ("u\tv\n1,234\t5\n", {"decimal": "."}, ["u", "v"], [[1234, 5]]),
        ("u;v\n975;1\n1.200;2\n", {"decimal": ","}, ["u", "v"], [[975, 1], [1200, 2]]),
        ("part;mass\n101.200.300;1.234\n", {"decimal": "."}, ["mass"], [[1.234]]),
    ],
)
def test_options_settle_it(save, text, options, names, values):
    table = read_table(save(text), **options)
    assert (table.names, table.values.tolist()) == (names, values)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"header": 0}, "header must be a line's number from 1"),
        ({"header": 9}, "line 9 is empty"),
        ({"header": False}, "line 1 has 'u'"),
        ({"separator": "tab"}, "separator must be"),
        ({"decimal": ";"}, "decimal must be"),
        ({"decimal": ","}, "line 2 has '1.5'"),
    ],
)
def test_options_that_do_not_fit(save, options, words):
    with pytest.raises(ValueError, match=words):
        read_table(save("u,v\n1.5,2\n3,4\n"), **options)


def test_spellings_of_missing_and_infinite_values(save):
    words = ["None", "<NA>", "-nan(ind)", "1.#QNAN", "-1.#IND00", "-1.#INF", "Inf", "2.5"]
    values = read_table(save("id,v\n" + "".join(f"s,{word}\n" for word in words))).values
    np.testing.assert_array_equal(values[:, 0], [np.nan] * 5 + [-np.inf, np.inf, 2.5])


@pytest.mark.parametrize(
    ("last", "words"),
    [("7,1.5", "line 3002 has 2 values"), ("7,ND,a", "line 3002 has 'ND'"), ('7,1,"a', "quote")],
)
def test_a_fault_far_down_is_named(tmp_path, last, words):
    (tmp_path / "a.csv").write_text("id,v,note\n" + "7,1.5,\n" * 3000 + last + "\n7,2,b\n")
    with pytest.raises(ValueError, match=words):
        read_table(tmp_path / "a.csv")


def test_labels_that_begin_far_down(tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y,z,note\n" + "07,1,2,3,\n" * 3000 + "BM1,4,5,6,a\n")
    points, fields = read_points(tmp_path / "a.csv")
    assert points.tolist() == [[1, 2, 3]] * 3000 + [[4, 5, 6]]
    assert (fields["id"][-2:].tolist(), fields["note"][-2:].tolist()) == (["07", "BM1"], ["", "a"])


def test_point_numbers_are_not_taken_for_x(save):
    rows = "".join(f"{n},10.5,20.5,3.5\n" for n in (1, 2, 3))
    with pytest.raises(ValueError, match="points. numbers"):
        read_points(save(rows))
    assert read_points(save("id,x,y,z\n" + rows)).points[0].tolist() == [10.5, 20.5, 3.5]


def test_blocks_join_up(save):
    rows = "".join(f'{n},0.5,{n}.5,"a\nb\nc"\n# note\n\n' for n in range(40))
    points, fields = read_points(save("x,y,z,name\n" + rows))
    np.testing.assert_array_equal(points[:, 0], np.arange(40))
    assert set(fields["name"]) == {"a b c"}
    with pytest.raises(ValueError, match="line 202 has 'two'"):
        read_points(save("x,y,z,name\n" + rows + "1,two,3,d\n"))


def saved_somehow(chance):
    """Points, and a table of them in a random mixture of the forms that must be read."""
    delimiter, decimal = chance.choice(",;\t "), chance.choice("..,")
    digits = chance.choice([0, 1, 2, 5])
    count = chance.choice([2, 3, 8])
    points = [[round(chance.uniform(-99, 2000), digits) for _ in "xyz"] for _ in range(count)]
    rows = [[f"{value:.{digits}f}".replace(".", decimal) for value in row] for row in points]
    order = [0, 1, 2]
    if headed := chance.random() < 0.6:
        chance.shuffle(order)
        rows.insert(0, [chance.choice([str, str.upper])(axis) for axis in "xyz"])
    rows = [[row[axis] for axis in order] for row in rows]
    for name in chance.sample(["tag", "kind", "site", "day"], chance.choice([0, 0, 1, 4])):
        place = chance.choice([0, len(rows[0])])
        words = ["wall", "P12", "north 2", "a, b", "2024-01-03", "x;y", "é"]
        for number, row in enumerate(rows):
            row.insert(place, name if headed and number == 0 else chance.choice(words))
    file = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])
    csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    lines = file.getvalue().splitlines()
    for extra in ("", "# note 1, 2", delimiter * 2):
        if chance.random() < 0.3:
            lines.insert(chance.randrange(len(lines) + 1), extra)
    titles = ["Survey", "Exported on 2024-01-03 at 12:00", "Scan of the north field", "# v2"]
    lines[:0] = chance.sample(titles, chance.choice([0, 0, 1, 2]))
    return points, chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(lines), order


def test_forms_in_any_mixture(save):
    chance = random.Random(0)
    for _ in range(100):
        points, text, order = saved_somehow(chance)
        assert read_points(save(text)).points.tolist() == points, text
        assert read_table(save(text)).values.tolist() == np.array(points)[:, order].tolist(), text


@pytest.mark.parametrize(
    "error", ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
)
def test_a_spreadsheets_error_is_nan_as_in_its_workbook(save, error):
    table = read_table(save(f"u,v\n{error},1\n2,3\n4,{error}\n{error},5\n"))
    np.testing.assert_array_equal(table.values, [[np.nan, 1], [2, 3], [4, np.nan], [np.nan, 5]])


def test_numbers_are_rounded_correctly(tmp_path):
    chance = random.Random(0)
    fields = ["9007199254740993", "1e23", "4.9e-324", "1e-400", "1e400", "-0", "0" * 30 + "7.5"]
    for _ in range(20_000):
        digits = "".join(chance.choices("0123456789", k=chance.randint(1, 22)))
        place, exponent = chance.randint(0, len(digits)), chance.randint(-30, 30)
        ending = chance.choice(["", "", f"e{exponent}", f"E{exponent * 10:+04}"])
        fields.append(f"{chance.choice(['', '-', '+'])}{digits[:place]}.{digits[place:]}{ending}")
    expected = np.array([float(field) for field in fields])
    for decimal in ".,":
        rows = "".join(f"{field};0\n" for field in fields).replace(".", decimal)
        (tmp_path / "a.csv").write_text(f"u;v\n{rows}")
        found = read_table(tmp_path / "a.csv", decimal=decimal).values[:, 0]
        assert found.tobytes() == expected.tobytes()


def untidy_table(chance):
    """A tidy start, and then rows of which some are unusual, and a few wrong."""
    separator, decimal = chance.choice(",;\t |:"), chance.choice("..,")
    names = chance.sample(["u", "v", "w", "id", "name"], chance.randint(2, 4))
    numbers = ["1.5", "-2", "+.5", "7.", "1e3", "", "NA", "inf", "-nan", "#N/A", "1e999", "\u22121"]
    labels = ["a", "b c", "", "NA", "7", 'a""b', "é", "\xa0", "x\ty", separator]
    wrong = ["1e", "-", "1 2", "1_0", "0x1", "1.2.3", "#", "%", "//", '"', 'a"b', "1,5", "\x0c"]

    def cell(name):
        field = chance.choice(numbers if len(name) == 1 else labels).replace(".", decimal)
        field = chance.choice(wrong) if chance.random() < 0.02 else field
        pads = chance.choices(["", " ", "\t"], [20, 3, 0.3], k=4)
        if chance.random() < (0.9 if not field or separator in field or '""' in field else 0.2):
            field = f'"{pads[2]}{field}{pads[3]}"'
        return pads[0] + field + pads[1]

    tidy = separator.join("3" if len(name) == 1 else "word" for name in names)
    lines = [separator.join(names), *[tidy] * 3]
    for _ in range(4):
        extra = chance.choices([-1, 0, 1], [1, 30, 1])[0]
        row = separator.join(map(cell, [*names, "u"][: len(names) + extra]))
        lines.append(chance.choice([row] * 12 + ["", " ", separator * 2, "# a", "5"]))
    text = chance.choice(["\n", "\r\n"]).join([*lines, chance.choice(["", tidy])])
    return text.encode(), 1, separator, decimal, None


def test_cpp_reads_a_line_as_python_does(monkeypatch):
    def outcome(table):
        try:
            return repr({name: v.tolist() for name, v in _text.parse_table(*table).items()})
        except ValueError as error:
            return f"refused: {error}"

    def leaving_all_lines(block, numbers, **layout):
        kinds, _, words, codes = parse(block, numbers, **layout)
        return np.full_like(kinds, _text._OTHER), block.tobytes(), words, np.zeros_like(codes)

    chance, parse = random.Random(0), _core.parse_table_rows
    monkeypatch.setattr(_text, "_FIRST_BYTES", 0)
    tables = [untidy_table(chance) for _ in range(1500)]
    found = [outcome(table) for table in tables]
    assert 300 < sum(text.startswith("refused") for text in found) < 1200
    monkeypatch.setattr(_core, "parse_table_rows", leaving_all_lines)
    for table, text in zip(tables, found, strict=True):
        assert text == outcome(table), table


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_a_table_of_many_pieces(tmp_path, ending):
    names = [f'site "{n % 5000}"' if n % 7 else "" for n in range(50_000)]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator=ending)
    writer.writerow(["x", "name", "y", "z", "kind"])
    for n, name in enumerate(names):
        writer.writerow([n, name, n / 8, "\u22121" if n % 999 == 0 else -1, f"k{n % 3}"])
        file.write(f"# a note{ending}" * (n % 9000 == 1))
    (tmp_path / "a.csv").write_bytes(file.getvalue().encode())
    points, fields = read_points(tmp_path / "a.csv")
    assert points.tolist() == [[n, n / 8, -1] for n in range(len(names))]
    assert fields["name"].tolist() == names
    assert fields["kind"].tolist() == [f"k{n % 3}" for n in range(len(names))]


def test_the_survey_finds_line_ends_and_open_quotes():
    chance = random.Random(0)
    for _ in range(2000):
        text = bytes(
            chance.choices(b'"\n\ra\xa2\x8a', [6, 2, 0.2, 9, 1, 1], k=chance.randrange(40))
        )
        lines = text.split(b"\n")
        lone, odd = b"\r" in text.replace(b"\r\n", b""), any(t.count(b'"') % 2 for t in lines)
        assert _core.survey_table(np.frombuffer(text, np.uint8)) == (len(lines) - 1, lone, odd)
