"""Logicle, metaclusters, and the readers of spillover matrices and of layouts."""

from pathlib import Path

import numpy as np
import pytest

import plait
from plait.cytometry import Experiment, Transform, logicle, train
from plait.io import Table, read_spillover

MATRIX = np.array([[1, 0.25, 0], [0.125, 1, 0.5], [0, 0.0625, 1]])
POSITIONS = np.array([[0.5, 0], [4.5, 0], [0.5, 2], [4.5, 2], [9.5, 9], [0.5, 4]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logicle_gives_the_published_values(kind, dtype):
    if kind.library == "jax" and dtype == np.float64:
        pytest.skip("JAX has float64 only on request")
    values = kind([[-100, 0, 100], [1000, 10000, 262144]], dtype)
    places = kind.host(logicle(values.T))
    assert places.dtype == dtype
    wanted = [0.009041, 0.111111, 0.213181, 0.454338, 0.683833, 1]
    np.testing.assert_allclose(places.T.ravel(), wanted, atol=6e-7)


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("None", "none"),
        ("arcsinh 5.0", "arcsinh 5"),
        ("arcsinh 0.1234567891", "arcsinh 0.1234567891"),
        ("logicle", "logicle 262144 0.5 4.5 0"),
        ("logicle 1e4 1", "logicle 10000 1 4.5 0"),
        ("logicle 1 0.1 0.3 0.1", "logicle 1 0.1 0.3 0.1"),
    ],
)
def test_a_transforms_text_holds_it_exactly(text, whole):
    assert str(Transform.parse(text)) == whole
    assert Transform.parse(whole) == Transform.parse(text)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_metaclusters_are_scipys_average_linkage(on, dtype):
    hierarchy = pytest.importorskip("scipy.cluster.hierarchy")
    landmarks = np.random.default_rng(0).normal(size=(256, 7)).astype(dtype)
    tree = hierarchy.linkage(landmarks.astype(float), "average")
    for n in (1, 2, 10, 100, 250):  # SciPy 1.13 cuts into at most 254
        labels = hierarchy.fcluster(tree, n, "maxclust").tolist()
        order = list(dict.fromkeys(labels))
        assert on.host(plait.metacluster(on(landmarks), n)).tolist() == [*map(order.index, labels)]


def test_the_estimator_predicts_metaclusters():
    pytest.importorskip("sklearn")
    from plait.sklearn import EmbedSOM

    points = np.random.default_rng(0).normal(size=(300, 4)) + 20 * (np.arange(300) % 3)[:, None]
    estimator = EmbedSOM((4, 4), n_clusters=3, random_state=0)
    clusters = estimator.fit_predict(points)
    nearest = plait.knn(points, estimator.landmarks_, 1).indices[:, 0]
    np.testing.assert_array_equal(clusters, plait.metacluster(estimator.landmarks_, 3)[nearest])
    assert len({*zip(clusters, np.arange(300) % 3, strict=True)}) == len({*clusters}) == 3
    np.testing.assert_array_equal(EmbedSOM((4, 4), random_state=0).fit_predict(points), nearest)
    with pytest.raises(ValueError, match="from 1 to the 16 landmarks, got 17"):
        EmbedSOM((4, 4), n_clusters=17).fit(points)


def test_an_estimator_of_the_first_release_predicts_its_landmarks():
    pytest.importorskip("sklearn")
    from plait.sklearn import EmbedSOM

    fitted = EmbedSOM((3, 3), random_state=0).fit(np.random.default_rng(0).random((50, 2)))
    old = EmbedSOM.__new__(EmbedSOM)
    old.__setstate__({k: v for k, v in fitted.__getstate__().items() if "clusters" not in k})
    assert old.get_params() == fitted.get_params()
    assert old.predict(fitted.landmarks_).tolist() == [*range(9)]


SPILLOVERS = {
    "plain": "A,B,C\n1,0.25,0\n0.125,1,0.5\n0,0.0625,1\n",
    "row names": '"","A","B","C"\n"A",1,0.25,0\n"B",0.125,1,0.5\n"C",0,0.0625,1\n',
    "row numbers": ",A,B,C\n0,1,0.25,0\n1,0.125,1,0.5\n2,0,0.0625,1\n",
    "named row numbers": "row,A,B,C\n1,1,0.25,0\n2,0.125,1,0.5\n3,0,0.0625,1\n",
    "no row names": "dye,A,B,C\n,1,0.25,0\n,0.125,1,0.5\n,0,0.0625,1\n",
    "rows in another order": "dye,A,B,C\nC,0,0.0625,1\nA,1,0.25,0\nB,0.125,1,0.5\n",
    "FlowJo": ",A :: CD3,B :: CD4,C\nA :: CD3,1,0.25,0\nB :: CD4,0.125,1,0.5\nC,0,0.0625,1\n",
    "per cent, with commas": "A;B;C\r\n100;25;0\r\n12,5;100;50\r\n0;6,25;100\r\n",
    "remarks": "C,note,B,A,\n0,ok,0.25,1,A\n0.5,new,1,0.125,B\n1,ok,0.0625,0,C\n",
    "a commented header": "# A,B,C\n1,0.25,0\n0.125,1,0.5\n0,0.0625,1\n",
}


@pytest.mark.parametrize("form", SPILLOVERS)
def test_a_spillover_file(form):
    pytest.importorskip("pandas")
    Path("s.csv").write_text(SPILLOVERS[form])
    names, values = read_spillover("s.csv")
    order = [*map(names.index, "ABC")]
    assert values[order][:, order].tolist() == MATRIX.tolist()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A,B\n1,1\n1,1\n", "singular"),
        ("A,B\n1,0.5\n0.5,1\n0,0\n", "square, .* its 2 names, got 3 x 2"),
        ("1,0.5\n0.25,1\n", "needs a row of channel names"),
        ("A,B\n1,0.5\n,1\n", "row 2 of the matrix has no value for 'A'"),
        ("A,B\n0,0.5\n0.5,0\n", "diagonal must be 1"),
        ("A,B\n100,5\n0.5,1\n", "diagonal must be 1"),
    ],
)
def test_a_bad_spillover_file(text, words):
    pytest.importorskip("pandas")
    Path("s.csv").write_text(text)
    with pytest.raises(ValueError, match=f"s.csv: .*{words}"):
        read_spillover("s.csv")


def test_an_inverted_matrix_gets_a_warning():
    pytest.importorskip("pandas")
    np.savetxt("s.csv", np.linalg.inv(MATRIX), delimiter=",", header="A,B,C", comments="")
    with pytest.warns(UserWarning, match="not its inverse"):
        read_spillover("s.csv")


@pytest.fixture(scope="module")
def model():
    values = np.random.default_rng(0).random((50, 2))
    return train(Experiment(Table(values, ["u", "v"], {})).read(), (3, 2))


def rows(form, order=range(6)):
    return "".join(form.format(*POSITIONS[n], n=n, m=n + 1) + "\n" for n in order)


LAYOUTS = {
    "bare": rows("{0} {1}"),
    "named": "tSNE1,tSNE2\n" + rows("{0},{1}"),
    "from pandas": ",0,1\n" + rows("{n},{0},{1}"),
    "from R": '"","V1","V2"\n' + rows('"{m}",{0},{1}'),
    "numbered without names": rows("{n},{0},{1}"),
    "axes in another order": "UMAP2,UMAP1,id\n" + rows("{1},{0},{m}"),
    "shuffled": "y,size,X,landmark\n" + rows("{1},7,{0},{n}", [3, 1, 0, 5, 2, 4]),
}


@pytest.mark.parametrize("form", LAYOUTS)
def test_a_layout_file_is_scaled_to_gaps_of_1(model, form):
    pytest.importorskip("pandas")
    Path("l.csv").write_text(LAYOUTS[form])
    np.testing.assert_allclose(model.with_layout("l.csv").layout, POSITIONS / 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y\n" + rows("{0},{1}", range(5)), "each of the 6 landmarks, got 5 x 2"),
        ("x,y\n" + rows("{0},{1}", range(5)) + "1,NA\n", "landmark 5 is missing"),
        ("x,y\n" + rows("{0},{1}", [0, 0, 0, 1, 1, 2]), "share their position"),
        ("landmark,u\n" + rows("{n},{0}"), "got 6 x 1"),
        ("landmark,x,y\n" + rows("{n},{0},{1}", [0, 1, 2, 3, 4, 4]), "each landmark once"),
    ],
)
def test_a_bad_layout_file(model, text, words):
    pytest.importorskip("pandas")
    Path("l.csv").write_text(text)
    with pytest.raises(ValueError, match=words):
        model.with_layout("l.csv")


def test_the_grid_comes_back(model):
    moved = model.with_layout(POSITIONS * 1e200)
    np.testing.assert_allclose(moved.layout, POSITIONS / 2)
    np.testing.assert_array_equal(moved.with_layout("grid").layout, model.layout)
