import bz2
import gzip
import io
import locale
import lzma
import random
import re
import tracemalloc
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.pipeline import make_pipeline

from skdisc import SparseLinearRegressor, fit_stream
from skdisc._core import memory
from skdisc._svmlight import lines
from skdisc.io import iter_svmlight, load_svmlight

PACKERS = [bytes, gzip.compress, bz2.compress, lzma.compress]
REAL = re.compile(rb"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I)


def load(text, **settings):
    return load_svmlight(io.BytesIO(text), **settings)


def rows_of(X):
    pairs = list(zip(X.indices.tolist(), X.data.tolist(), strict=True))
    return [pairs[X.indptr[row] : X.indptr[row + 1]] for row in range(X.shape[0])]


@pytest.fixture(params=[5, 64, 1 << 16])
def each_block_size(request, monkeypatch, eager_threads):
    monkeypatch.setattr(lines, "_BYTES_PER_THREAD", request.param)


@pytest.fixture(scope="module")
def dumped():
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.lognormal(0, 9, (203, 30)) * rng.choice([0, 0, 1, -1], (203, 30)))
    file = io.BytesIO()
    dump_svmlight_file(
        X, rng.normal(size=203), file, zero_based=False, query_id=np.arange(203) // 9, comment="a:b"
    )
    return file.getvalue()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("pack", PACKERS)
def test_agrees_with_scikit_learn(dumped, pack, dtype, tmp_path, each_block_size):
    settings = {"zero_based": False, "query_id": True, "dtype": dtype}
    path = tmp_path / "no_suffix"
    path.write_bytes(pack(dumped))
    X, y, query = load_svmlight(path, **settings)
    expected = load_svmlight_file(io.BytesIO(dumped), **settings)
    assert (X.shape, X.dtype, X.indices.dtype) == (expected[0].shape, dtype, np.int32)
    assert rows_of(X) == rows_of(expected[0])
    np.testing.assert_array_equal(y, expected[1], strict=True)
    np.testing.assert_array_equal(query, expected[2], strict=True)


@pytest.mark.parametrize("batch_size", [1, 29, 50, 1000])
def test_batches_are_the_rows_in_order(dumped, batch_size, each_block_size):
    X, y, query = load(dumped, n_features=40, query_id=True)
    file = io.BytesIO(dumped)
    batches = list(iter_svmlight(file, n_features=40, batch_size=batch_size, query_id=True))
    for start, batch in zip(range(0, 203, batch_size), batches, strict=True):
        rows = slice(start, start + batch_size)
        assert (batch[0].shape, rows_of(batch[0])) == (X[rows].shape, rows_of(X[rows]))
        assert (batch[1].tolist(), batch[2].tolist()) == (y[rows].tolist(), query[rows].tolist())


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_untidy_text(end, each_block_size):
    text = b"\xef\xbb\xbf# a:1\n+1\t3:1e0  0:0 3:.5#b\n\n \t\n-1\n2. qid:x 1:-2 1:2 ".replace(
        b"\n", end
    )
    X, y = load(text)
    assert (rows_of(X), y.tolist()) == ([[(0, 0), (3, 1.5)], [], [(1, 0)]], [1, -1, 2])
    with pytest.raises(ValueError, match="line 7 of the file.*'oops'.*'1 oops'"):
        load(text + end + b"1 oops" + end + b"worse")


def test_wide_ids(each_block_size):
    X, _ = load(b"1 5:1\n" * 30 + b"1 %d:2 %d:3 %s7:4\n" % (2**63 - 2, 2**32 + 1, b"0" * 40))
    assert X.shape == (31, 2**63 - 1)
    assert X.indices.dtype == X.indptr.dtype == np.int64
    assert rows_of(X) == [[(5, 1)]] * 30 + [[(7, 4), (2**32 + 1, 3), (2**63 - 2, 2)]]
    for column, index in [(2**31 - 2, np.int32), (2**31 - 1, np.int64), (2**31, np.int64)]:
        X, _ = load(b"1 %d:1" % column)
        assert (X.indices.tolist(), X.indices.dtype) == ([column], index)


def test_the_base_is_not_guessed():
    assert rows_of(load(b"1 1:5")[0]) == [[(1, 5)]]
    assert rows_of(load(b"1 1:5", zero_based=False)[0]) == [[(0, 5)]]


@pytest.mark.parametrize("text", [b"", b"\n", b"# nothing", gzip.compress(b"", mtime=0)])
def test_no_rows(text):
    X, y = load(text, n_features=3)
    assert (X.shape, y.shape) == ((0, 3), (0,))
    assert list(iter_svmlight(io.BytesIO(text), n_features=3)) == []


def test_follows_sparse_interface():
    with config_context(sparse_interface="sparray"):
        assert isinstance(load(b"1 0:1")[0], sparse.csr_array)


@pytest.mark.parametrize("pack", PACKERS)
def test_a_stream_that_trickles_and_cannot_seek(pack):
    file = io.BytesIO(pack(b"1 0:2\n") + pack(b"0 1:3\n"))

    class Trickle:
        def read(self, size):
            return file.read(1)

    assert rows_of(load_svmlight(Trickle())[0]) == [[(0, 2)], [(1, 3)]]


def test_a_text_file_is_read_from_where_it_stands_and_left_open(each_block_size):
    file = io.StringIO("header\n1 0:2 # " + "é" * 200 + "\n0 1:3")
    file.readline()
    assert rows_of(load_svmlight(file)[0]) == [[(0, 2)], [(1, 3)]]
    assert not file.closed


def nearest_float32(word):
    exact, guess = Fraction(word), np.float32(float(word))
    around = [np.nextafter(guess, np.float32(side)) for side in (-np.inf, np.inf)]
    return min(
        [guess, *around], key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.uint32) & 1)
    )


@pytest.mark.parametrize(("dtype", "span"), [(np.float32, 45), (np.float64, 323)])
def test_numbers_are_correctly_rounded(dtype, span):
    rng = np.random.default_rng(0)
    powers = np.r_[rng.uniform(-span, span - 16, 200), rng.uniform(-6, 20, 300)]
    words = ["16777217", "9007199254740993", "0e999", "1e-999", "0." + "0" * 999 + "1e1000"]
    with localcontext(prec=2000):
        for low in (10**powers).astype(dtype):
            middle = (Decimal(float(low)) + Decimal(float(np.nextafter(low, dtype(np.inf))))) / 2
            nudge = middle.scaleb(-900)
            words += [str(middle), str(middle + nudge), str(nudge - middle)]
            words += [f"{middle:.{digits}g}" for digits in (3, 6, 9, 15, 16, 17, 18, 19, 20)]
    X, y = load("".join(f"{word} 0:{word}\n" for word in words).encode(), dtype=dtype)
    nearest = float if dtype is np.float64 else nearest_float32
    assert X.data.tolist() == [float(nearest(word)) for word in words]
    assert y.tolist() == [float(word) for word in words]


def test_the_locale_is_ignored():
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("no locale with a decimal comma")
    try:
        assert load(b"1.5e-200 0:2.5")[1].tolist() == [1.5e-200]
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


def test_non_finite_values_are_read():
    X, _ = load(b"1 2:NaN 1:-inf 0:+Infinity 0:1")
    np.testing.assert_array_equal(X.data, [np.inf, -np.inf, np.nan])


@pytest.mark.parametrize(
    ("line", "settings", "words"),
    [
        ("1,2 1:1", {}, "label '1,2'"),
        ("1:1 2:1", {}, "label '1:1' has a weight, or the row has no label. Pass sample_weight"),
        ("1 |user 3:1 age:2", {}, "Vowpal Wabbit"),
        ("1 0.5 'tag|user 3:1", {}, "Vowpal Wabbit"),
        ("| 3:1", {}, "Vowpal Wabbit"),
        ("1 x # a|b", {}, "'x' is not id:value"),
        ("1 cost:2 3:1", {}, "Write it as label:weight"),
        ("1,0.5,,3", {}, "CSV or TSV"),
        ("1e999", {}, "overflows float64"),
        ("1 1:0,5", {}, "value in '1:0,5'"),
        ("1 1:", {}, "value in '1:'"),
        ("1 1:1e", {}, "value in '1:1e'"),
        ("1 1:2:3", {}, "libffm"),
        ("1 -1:2", {}, "'-1:2' is not id:value"),
        ("1 {0}", {}, "'{0}' is not id:value"),
        ("1 1:1e39", {}, "overflows float32"),
        ("1 1:3e38 1:3e38 2:inf", {}, "repeated id overflows float32"),
        ("1 1:1e308 1:1e308", {"dtype": np.float64}, "repeated id overflows float64"),
        ("1 0:1", {"zero_based": False}, "zero_based=True"),
        ("1 5:1", {"n_features": 5}, "above 4, the last that n_features=5"),
        (f"1 {2**63 - 1}:1", {}, f"limit of {2**63 - 2}"),
        (f"1 {2**64 + 1}:1", {}, "above the limit"),
        ("1 1:1", {"query_id": True}, "no qid"),
        (f"1 qid:{2**63}", {"query_id": True}, "64-bit integer"),
    ],
)
def test_a_bad_line_is_quoted(line, settings, words, each_block_size):
    good = b"1 qid:1 1:1\n\n" * 20
    with pytest.raises(ValueError, match=f"line 41 .*{re.escape(words)}.*{re.escape(line)}"):
        load(good + line.encode() + b"\n" + good, **settings)


def test_weights_come_third(each_block_size):
    text = b"1:0.1 qid:7 2:3\n-1:0 qid:8\n2.5:2e1\tqid:8 0:1 1:2#c\n" * 9
    X, y, weights, query = load(text, sample_weight=True, query_id=True)
    assert rows_of(X) == [[(2, 3)], [], [(0, 1), (1, 2)]] * 9
    assert (y.tolist(), query.tolist()) == ([1, -1, 2.5] * 9, [7, 8, 8] * 9)
    assert weights.tolist() == [0.1, 0, 20] * 9
    batches = iter_svmlight(io.BytesIO(text), n_features=3, batch_size=4, sample_weight=True)
    assert np.concatenate([weights for _, _, weights in batches]).tolist() == weights.tolist()


def test_a_stream_learns_from_the_weights():
    def batches():
        text = b"0:9 0:1\n10:1 0:1\n" * 200
        return iter_svmlight(io.BytesIO(text), n_features=1, batch_size=100, sample_weight=True)

    model = fit_stream(make_pipeline(SparseLinearRegressor(random_state=0)), batches, epochs=3)
    assert model.predict([[1]]) == pytest.approx(1, abs=0.5)  # 5 without them


@pytest.mark.parametrize("head", ["1", "1:", "1:x", "1:-1", "1:nan", "1:inf", "1:1e999", "1:2:x"])
def test_a_missing_or_bad_weight_is_refused(head):
    with pytest.raises(ValueError, match=f"line 2 .*({head}' has no weight|weight in '{head}')"):
        load(f"1:1 1:1\n{head} 1:1\n".encode(), sample_weight=True)


def test_an_endless_line_is_refused():
    class Endless:
        def read(self, size):
            return b"1" * size

    with pytest.raises(ValueError, match="line 1 .*64 MiB") as caught:
        load_svmlight(Endless())
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("pack", PACKERS[1:])
def test_damaged_archives_are_refused(pack, dumped):
    packed = pack(dumped)
    for damaged in (packed[:-3], packed[:12] + bytes(30) + packed[42:]):
        with pytest.raises(ValueError, match="damaged or cut short"):
            load(damaged)


def test_bad_arguments_are_refused_at_the_call():
    for name, value in [
        ("zero_based", "auto"),
        ("query_id", "yes"),
        ("n_features", None),
        ("n_features", 0),
        ("batch_size", 0),
        ("dtype", np.int32),
        ("dtype", "nonsense"),
    ]:
        with pytest.raises(ValueError, match=name):
            iter_svmlight("absent", **{"n_features": 1, name: value})
    with pytest.raises(TypeError, match="path"):
        load_svmlight(3)
    with pytest.raises(ValueError, match="UTF-8"):
        load("1 0:1".encode("utf-16"))


def test_a_file_too_large_for_memory_is_refused(dumped, monkeypatch):
    monkeypatch.setattr(memory, "physical_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="iter_svmlight"):
        load(dumped)


@pytest.mark.parametrize("pack", PACKERS)
def test_batches_take_bounded_memory(pack, monkeypatch):
    monkeypatch.setattr(lines, "_MAX_BLOCK_BYTES", 1 << 16)
    piece, peaks = pack(b"1 1:1 2:1 3:1\n" * 20_000), []
    for repeats in (3, 30):
        file = io.BytesIO(piece * repeats)
        tracemalloc.start()
        n_rows = sum(len(y) for _, y in iter_svmlight(file, n_features=4, batch_size=1000))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert n_rows == 20_000 * repeats
    assert peaks[1] < 1.3 * peaks[0]


def plain_real(word):
    if not REAL.fullmatch(word) or (np.isinf(float(word)) and b"inf" not in word.lower()):
        raise ValueError(word)
    return float(word)


def plain_parse(text):
    """The labels and rows, or the number of the first bad line."""
    labels, rows = [], []
    for number, line in enumerate(text.splitlines(), 1):
        words = line.removeprefix(b"\xef\xbb\xbf").partition(b"#")[0].split()
        if not words:
            continue
        row = {}
        try:
            labels.append(plain_real(words.pop(0)))
            for word in words[bool(words) and words[0].startswith(b"qid:") :]:
                column, value = word.split(b":")
                if not re.fullmatch(rb"\+?\d+", column) or int(column) > 2**63 - 2:
                    return number
                row[int(column)] = row.get(int(column), -0.0) + plain_real(value)
        except ValueError:
            return number
        rows.append(sorted(row.items()))
    return labels, rows


def mutated_text(rng):
    def line():
        pairs = [
            f"{rng.randrange(10 ** rng.randint(1, 12))}:{rng.gauss(0, 50):.{rng.randint(1, 21)}g}"
            for _ in range(rng.randrange(5))
        ]
        return " ".join([rng.choice(["+1", "0", "-2.5 qid:3"]), *pairs])

    pieces = [bytes([byte]) for byte in b"0019::..eE+-  \t\v\r\n\n#\0\xff/"]
    pieces += [b"", b"qid:", b"nan", b"inf", b"\r\n", b"\xef\xbb\xbf", b"9" * 20, b"0" * 900]
    text = bytearray("\n".join(line() for _ in range(rng.randrange(8))).encode())
    for _ in range(rng.randrange(4)):
        at = rng.randint(0, len(text))
        text[at : at + rng.choice([0, 0, 1, 9])] = rng.choice(pieces)
    return bytes(text)


def check_against_plain_parser(text):
    expected = plain_parse(text)
    if isinstance(expected, int):
        with pytest.raises(ValueError, match=f"line {expected} of"):
            load(text, dtype=np.float64)
    else:
        X, y = load(text, dtype=np.float64)
        np.testing.assert_equal((y.tolist(), rows_of(X)), expected)


def test_fuzz(each_block_size):
    rng = random.Random(lines._BYTES_PER_THREAD)
    for _ in range(800):
        check_against_plain_parser(mutated_text(rng))
