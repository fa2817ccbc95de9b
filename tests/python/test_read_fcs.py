import numpy as np
import pytest
from fcs_writer import VALUES, fcs, integer_fcs

from plait.io import read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="a.fcs", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(folder / name, **options)

    return read


@pytest.mark.parametrize(
    ("name", "shape", "first", "total"),
    [
        ("100715", (65016, 16), [27700.75, 27291.75, 177.52585], 8170251469.737),
        ("68983", (19225, 18), [0, 110519.01, 69460.305], 8105803505.512),
        ("G11", (5785, 12), [14, 134698, 279149], 6465367565),
        ("data1", (13367, 8), [323, 218, 220], 18291472),
        ("cyflow_cube_8", (725, 10), [8, 7, 15], 19887165),
    ],
)
def test_instruments_files(data, name, shape, first, total):
    values, names, metadata = read_table(data / "cytometry" / f"{name}.fcs")
    assert (values.shape, values.dtype, len(names)) == (shape, np.float32, shape[1])
    np.testing.assert_array_equal(values[0, :3], np.float32(first))
    assert values.sum(dtype=np.float64) == pytest.approx(total, abs=0.01)
    assert (metadata["p1n"], metadata["par"]) == (names[0], str(shape[1]))


@pytest.mark.parametrize("name", ["100715", "68983", "G11", "data1", "cyflow_cube_8"])
def test_scale_values_are_flowios(data, name):
    flowio = pytest.importorskip("flowio")
    path = data / "cytometry" / f"{name}.fcs"
    wanted = flowio.FlowData(str(path), ignore_offset_error=True).as_array()
    np.testing.assert_allclose(read_table(path, scale=True).values, wanted, rtol=1e-7)


def integers(widths, order, flags=0):
    rows = (zip(row, widths, strict=True) for row in VALUES.astype(int).tolist())
    body = b"".join((v | flags).to_bytes(width, order) for row in rows for v, width in row)
    keywords = {f"$P{n}B": 8 * width for n, width in enumerate(widths, 1)}
    keywords |= {"$DATATYPE": "I", "$BYTEORD": "1,2" if order == "little" else "4, 3, 2, 1"}
    return {"body": body, "keywords": keywords}


def ascii_data(width, body):
    return {"body": body, "keywords": {"$DATATYPE": "A", **{f"$P{n}B": width for n in (1, 2, 3)}}}


SWAPPED_WORDS = VALUES.astype("<f4").view("<u2").reshape(-1, 2)[:, ::-1].tobytes()
TEN_BITS = {"$DATATYPE": "I", "$P1B": 10, "$P2B": 10, "$P3B": 10}
QUIRKS = {
    "clean": {},
    "end one too far": {"header": (0, 1), "text": (0, 1)},
    "end one short": {"header": (0, -1), "text": (0, -1)},
    "text begins one early": {"text": (-1, 0)},
    "header begins one late": {"header": (1, 0)},
    "text points into itself": {"text": (-4000, -4000)},
    "data before text": {"first": 58},
    "data before text, end one too far": {"first": 58, "header": (0, 1), "text": (0, 1)},
    "data before text, no count": {"first": 58, "keywords": {"$TOT": None}},
    "stale offsets in text": {"first": None, "text": (6, 6), "after": bytes(40)},
    "stale offsets in header": {"first": None, "header": (8, 8), "after": bytes(40)},
    "no offsets in header": {"header": None},
    "header at its limit": {"header": (0, 99_999_999 - 4143)},
    "version 2": {"version": "2.0", "keywords": dict.fromkeys(["$BEGINDATA", "$ENDDATA", "$TOT"])},
    "version 3.2": {
        "version": "3.2",
        "body": np.array([*map(tuple, VALUES)], "<u2,<f4,<f8").tobytes(),
        "keywords": {"$MODE": None, "$P1DATATYPE": "I", "$P1B": 16, "$P3DATATYPE": "D", "$P3B": 64},
    },
    "padded data": {"header": (0, 80), "text": (0, 80), "after": bytes(80)},
    "checksum": {"after": b"00000000"},
    "empty values": {"keywords": {"$MODE": "", "$P1E": "", "$P2R": "", "LAST": ""}},
    "unescaped delimiter": {"keywords": {"$P3N": None}, "raw": b"$P3F/488/10/$P3N/C/"},
    "no last delimiter": {"keywords": {"$P3N": None}, "raw": b"$P3N/C"},
    "two last delimiters": {"keywords": {"$P3N": None}, "raw": b"$P3N/C//"},
    "form feeds": {"mark": "\f", "raw": b"\0\0  "},
    "not UTF-8": {"raw": b"UNIT/\xb5m/"},
    "odd spelling": {"keywords": {"$TOT": None, "$tot": " 0004 ", "TOT": 9, "$DATATYPE": "f"}},
    "next data past the end": {"keywords": {"$NEXTDATA": 4144}},
    "doubles": {
        "body": VALUES.astype(">f8").tobytes(),
        "keywords": {"$DATATYPE": "D", "$BYTEORD": "4,3,2,1"},
    },
    "PDP order": {"body": SWAPPED_WORDS, "keywords": {"$BYTEORD": "3,4,1,2"}},
    "24 bits": integers([3, 3, 3], "big"),
    "mixed widths": integers([1, 3, 8], "little"),
    "flags above the range": integers([2, 4, 2], "big", flags=0x8400),
    "10 bits in 16": {"body": VALUES.astype("<u2").tobytes(), "keywords": TEN_BITS},
    "fixed ASCII": ascii_data(4, b"".join(b"%4d" % value for value in VALUES.flat)),
    "free ASCII": ascii_data("*", b"1,20,300\r\n4\t50\t600\n7 80 900 0 255 1023"),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_quirk_gives_the_clean_files_values(read, quirk):
    values, names, _ = read(fcs(**QUIRKS[quirk]))
    np.testing.assert_array_equal(values, VALUES, strict=True)
    assert names == ["A", "B", "C"]


def test_keywords(read):
    keywords = {"$P1S": "CD4/8", "$FIL": "/a/b/", "$P2N": None, "$P2S": "™", "BD$Tube Name": " x "}
    keywords |= {"$BEGINSTEXT": 4144, "$ENDSTEXT": 4153}
    _, names, metadata = read(fcs(keywords=keywords, after=b"/$OP/me/  "), "Sample.001")
    assert names == ["A", "™", "C"]
    found = [metadata[key] for key in ("p1s", "fil", "bdtube name", "op")]
    assert found == ["CD4/8", "/a/b/", "x", "me"]
    assert read(fcs(VALUES[:0])).values.shape == (0, 3)


def test_several_data_sets(read):
    content = fcs(keywords={"$NEXTDATA": 4144}) + fcs(2 * VALUES)
    with pytest.warns(UserWarning, match="several data sets"):
        np.testing.assert_array_equal(read(content).values, VALUES)
    np.testing.assert_array_equal(read(content, dataset=1).values, 2 * VALUES)
    with pytest.raises(ValueError, match="dataset must be below 2"):
        read(content, dataset=2)


def test_the_second_data_set_of_an_lmd_file(read):
    second = fcs(2 * VALUES, keywords={"$SPILLOVER": "2,1,2,1,0,0,1"}, version="3.0", first=58)
    content = fcs(keywords={"$NEXTDATA": 8192}, version="2.0").ljust(8192) + second
    table = read(content, "a.LMD", dataset=1, compensate=True)
    np.testing.assert_array_equal(table.values, 2 * VALUES)


@pytest.mark.parametrize(
    ("name", "keywords", "wanted"),
    [
        ("A", {"$P1E": "4,1"}, [1, 10, 1000]),
        ("A", {"$P1E": "4.0,0.0", "$P1G": 8}, [1, 10, 1000]),
        ("A", {"$P1E": "4,0.1"}, [0.1, 1, 100]),
        ("A", {"$P1E": "4,0,0,1"}, [0.1, 1, 100]),
        ("A", {"$P1E": "4", "$P1R": 1000}, [1, 10**1.024, 10**3.072]),
        ("A", {"$P1G": 8}, [0, 32, 96]),
        ("A", {"$P1G": "0,5", "$P1E": None}, [0, 512, 1536]),
        ("A", {"$P1G": 0, "$TIMESTEP": 0.5}, [0, 256, 768]),
        ("A", {"$P1G": "NA"}, [0, 256, 768]),
        ("TIME", {"$P1G": 0.01, "$TIMESTEP": 0.5}, [0, 128, 384]),
        ("Time", {"$P1G": 0.01, "$TIMESTEP": " "}, [0, 256, 768]),
    ],
)
def test_scale_values(read, name, keywords, wanted):
    content = integer_fcs([[0], [256], [768]], [name], keywords)
    np.testing.assert_allclose(read(content, scale=True).values[:, 0], wanted, rtol=1e-7)
    assert read(content).values[:, 0].tolist() == [0, 256, 768]


def test_floats_are_linear_whatever_their_amplifier_was(read):
    content = fcs(keywords={"$P1E": "4,1", "$P2E": "4,1", "$P2G": 2})
    np.testing.assert_array_equal(read(content, scale=True).values, VALUES / [1, 2, 1])


@pytest.mark.parametrize(
    ("stored", "keywords"),
    [([768, 512], {"$P1E": "4,1", "$P2E": "4,1"}), ([1000, 400], {"$P2G": 4})],
    ids=["logarithmic", "unequal gains"],
)
def test_compensation_sees_scale_values(read, stored, keywords):
    """The second channel holds only the tenth of the first that spills into it."""
    content = integer_fcs([stored], "AB", keywords | {"$SPILLOVER": "2,A,B,1,0.1,0,1"})
    np.testing.assert_allclose(read(content, compensate=True).values, [[1000, 0]], atol=1e-4)


def test_a_matrix_with_a_decimal_comma_in_every_number(read):
    content = fcs([[1000, 250]], "AB", {"SPILL": "2,A,B,1,000,0,250,0,000,1,000"})
    assert read(content, compensate=True).values.tolist() == [[1000, 0]]


def test_an_identity_matrix_spreads_no_nan(read):
    content = fcs([[np.nan, 2]], "AB", {"SPILL": "2,A,B,1,0,0,1"})
    np.testing.assert_array_equal(read(content, compensate=True).values, [[np.nan, 2]])


def test_values_that_float32_would_round_stay_whole(read):
    doubles = np.array([[5_400_000.125, 1e300, 0.1]])
    content = fcs(doubles, keywords={"$DATATYPE": "D"}, body=doubles.tobytes())
    np.testing.assert_array_equal(read(content).values, doubles, strict=True)
    ticks = np.arange(70_000)[:, None] + (2**24 - 69_000)  # only the second block needs more bits
    content = integer_fcs(ticks, ["Time"], {"$P1R": 2**32}, "<u4")
    np.testing.assert_array_equal(read(content).values, ticks.astype(float), strict=True)
    content = fcs(VALUES[:1], **ascii_data("*", b"16777217 0.1 3"))
    assert read(content).values.tolist() == [[16777217, 0.1, 3]]


@pytest.mark.parametrize("spill", [("$SPILLOVER", "C,A"), ("SPILL", "3, 1"), ("SPILL", "CD3,A")])
def test_compensation_undoes_the_spillover(read, spill):
    mixed = VALUES.copy()
    mixed[:, [2, 0]] = VALUES[:, [2, 0]] @ [[1, 0.25], [0.5, 1]]
    content = fcs(mixed, keywords={spill[0]: f"2,{spill[1]},1,0.25,0.5,1", "$P3S": "CD3"})
    np.testing.assert_allclose(read(content, compensate=True).values, VALUES, atol=1e-9)
    np.testing.assert_array_equal(read(content).values, mixed)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an FCS file"),
        (fcs()[:30], "truncated .* HEADER"),
        (fcs()[:100], "truncated .* TEXT"),
        (fcs()[:-1], "truncated .* DATA segment needs 4144 bytes, but it has 4143"),
        (fcs(keywords={"$TOT": 10**15}), "truncated"),
        (fcs(keywords={"$TOT": 2}), "DATA has 48 bytes, but 2 events need 24"),
        (fcs(keywords={"$PAR": 10**9}), "declares 1000000000 channels"),
        (fcs(keywords={"$TOT": None}, header=None, text=(0, -99)), "where DATA lies"),
        (fcs(keywords={"$PAR": None}), r"\$PAR is missing"),
        (fcs(keywords={"$MODE": "U"}), "histograms"),
        (fcs(keywords={"$BYTEORD": "2,4,1,3"}), "byte order"),
        (fcs(text=(-4, -4)), "byte 4096 and TEXT says 4092"),
        (fcs(first=None, header=(4, 4), body=bytes(48), after=bytes(9)), "nothing shows which"),
        (fcs(first=58, keywords={"$TOT": 5}), "overlaps its HEADER or TEXT"),
        (fcs(keywords={"$P2G": "high"}), r"\$P2G must hold a number"),
        (integer_fcs(VALUES, keywords={"$P1E": "4,1,0"}), r"\$P1E must hold two numbers"),
        (integer_fcs(VALUES, keywords={"$P1E": "4,1", "$P1R": None}), r"has no \$P1R"),
        (fcs(keywords=TEN_BITS, body=bytes(15)), "packed into 10 bits"),
        (fcs(), "no spillover matrix"),
        (fcs(keywords={"SPILL": "2,A,B,1,0,5,0,1"}), "decimal commas"),
        (fcs(keywords={"SPILL": "2,A,B"}), "0 numbers for '2' channels, which need 4$"),
        (fcs(keywords={"SPILL": "2,A,B,1,0.5,0,1,0"}), "5 numbers for '2' channels, which need 4$"),
        (fcs(keywords={"SPILL": "A,B,1,0,0,1"}), "not with its size"),
        (fcs(VALUES, ["Comp-A", "B", "C"], {"$P1S": "A", "SPILL": "1,A,2"}), "compensated already"),
        (fcs(keywords={"SPILL": "2,A,Z,1,0,0,1"}), "names 'Z'"),
        (fcs(keywords={"SPILL": "2,A,B,1,1,1,1"}), "singular"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file(read, content, words):
    with pytest.raises(ValueError, match=f"^read_table: .*a.fcs: .*{words}"):
        read(content, compensate=True)
