import tracemalloc
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from elmwood.io.codec import Encoder, decode
from elmwood.tabular.frame_encoder import FrameEncoder
from elmwood.tabular.notes import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore:These columns are not used")

NAN = np.nan
MIXED = {
    "size": [1.5, None, 3.0, 4.0],
    "rooms": [1, 2, None, 4],
    "town": ["Oslo", "Rome", None, "Bern"],
    "garden": [True, False, None, True],
    "sold": [date(1970, 1, 2), date(1970, 1, 3), None, date(1970, 1, 5)],
    "opens": [time(6), time(12), None, time(18)],
    "wait": [timedelta(days=2), timedelta(hours=12), None, timedelta(0)],
    "fee": [Decimal("0.5"), Decimal(2), None, Decimal(3)],
}
ENCODED = [
    [1.5, 1, 0, 0, 1, 0, 1, 1, 0.25, 1, 0, 2, 0.5],
    [NAN, 2, 0, 0, 0, 1, 0, 2, 0.5, 0, -1, 0.5, 2],
    [3, NAN, 1, 0, 0, 0, NAN, NAN, NAN, NAN, NAN, NAN, NAN],
    [4, 4, 0, 1, 0, 0, 1, 4, 0.75, -1, 0, 0, 3],
]
TABLES = {
    "polars": pl.DataFrame(MIXED),
    "pandas": pd.DataFrame(MIXED),
    "nullable": pd.DataFrame(MIXED).convert_dtypes(),
    "objects": np.array(list(MIXED.values()), object).T,
}


def fit(table, y=None, weight=None, groups=None):
    y = np.zeros((len(table), 1)) if y is None else y
    return FrameEncoder.fit_transform(table, y, weight, groups=groups)


def matrix(table, y=None, weight=None):
    return fit(table, y, weight)[1]


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def shops(n_rows=3000, n_shops=300, effect=1.0, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=n_rows)
    true_effect = effect * np.random.default_rng(7).normal(size=n_shops)[shop]
    table = pl.DataFrame({"x": rng.normal(size=n_rows), "shop": [f"shop {k}" for k in shop]})
    return table, (true_effect + rng.normal(size=n_rows))[:, None], true_effect


@pytest.mark.parametrize("fitted_on", TABLES)
@pytest.mark.parametrize("called_on", TABLES)
def test_every_kind_of_table_gives_the_same_numbers(fitted_on, called_on):
    encoder, X = fit(TABLES[fitted_on])
    assert_allclose(X, ENCODED, atol=1e-12)
    assert_array_equal(encoder.transform(TABLES[called_on]), X)
    assert not encoder.encoder.is_identity
    assert len(encoder.encoder.output_names) == X.shape[1]


def test_it_says_what_it_made_of_each_column():
    encoder = fit(TABLES["polars"])[0]
    kinds = ["number", "number", "3 categories", "true or false", "date", "time of day"]
    assert encoder.encoder.describe() == dict(
        zip(MIXED, [*kinds, "duration", "number"], strict=True)
    )
    assert encoder.encoder.output_names[2:4] == ["town is missing", "town=bern"]


def test_text_that_spells_numbers_or_dates_is_read_but_codes_are_not():
    table = np.array([["1.5", "1970-01-02", "007"], ["?", "NA", "12"], ["2", "1970-01-03", "12"]])
    assert_array_equal(matrix(table), [[1.5, 1, 1], [NAN, NAN, 0], [2, 2, 0]])


def test_numbers_pass_through_without_a_copy():
    X = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    for table in (X, pd.DataFrame(X, copy=False), pd.DataFrame(X, columns=list("abc"), copy=False)):
        encoder, encoded = fit(table)
        assert encoder.encoder.is_identity
        assert np.shares_memory(encoded, X)
        assert np.shares_memory(encoder.transform(table), X)
        assert sparse.issparse(encoder.transform(sparse.csr_array(X)))


@pytest.mark.parametrize("names", [["size", "rooms"], list(MIXED)])
@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_frames_are_matched_by_name(frame, names):
    encoder, X = fit(frame({name: MIXED[name] for name in names}))
    assert_array_equal(
        encoder.transform(frame({"extra": list("abcd")} | dict(reversed(MIXED.items())))), X
    )
    misspelt = {name.replace("rooms", "room"): cells for name, cells in MIXED.items()}
    with pytest.raises(ValueError, match=r"column 'rooms'.*If 'room' is 'rooms'"):
        encoder.transform(frame(misspelt))


def test_unseen_categories_and_other_spellings():
    table = pl.DataFrame({"town": ["Bâle", "Rome", "Oslo"], "gene": ["Aa", "aa", "aa"]})
    encoder = fit(table)[0]
    new = pl.DataFrame({"town": [" BA\u0302LE", "Lima", None], "gene": ["aa", "AA", None]})
    assert_array_equal(encoder.transform(new), [[1, 0, 0, 1], [0, 0, 0, NAN], [0, 0, 0, NAN]])


def test_declared_categories_match_their_numbers_in_any_type():
    encoder = fit(pd.DataFrame({"zone": pd.Categorical([7, 8, 9])}))[0]
    for zone in ([8.0, NAN], ["8", None]):
        assert_array_equal(encoder.transform(pd.DataFrame({"zone": zone})), [[0, 1, 0], [0, 0, 0]])


def test_dates_get_the_cycles_that_they_cover_in_any_time_zone():
    def cycles(step, count):
        table = pd.DataFrame({"at": pd.date_range("2020-01-01", periods=count, freq=step)})
        return fit(table)[0].encoder.encodings["at"].cycles

    assert cycles("h", 100) == ("day",)
    assert cycles("D", 100) == ("week",)
    assert cycles("W", 100) == ("year",)
    utc = pd.DataFrame({"at": pd.date_range("2020-03-01", periods=900, freq="h", tz="UTC")})
    assert_array_equal(matrix(utc.assign(at=utc["at"].dt.tz_convert("Etc/GMT+5"))), matrix(utc))


def test_identifiers_and_idle_text_are_left_out_and_not_needed():
    table, y, _ = shops(500, effect=0)
    rows = np.arange(500)
    table = table.select("x").with_columns(
        PassengerId=rows,
        key=pl.Series([f"K{row}" for row in rows]),
        note=pl.Series([f"a note on {row}" for row in rows]),
        blank=pl.lit(None, pl.String),
        paid=rows,
    )
    said = r"not used: 'PassengerId' \(an identifier\), 'key' .*'note' \(free.*'blank' \(it has no"
    with pytest.warns(TableWarning, match=said):
        encoder, X = fit(table, y)
    assert encoder.encoder.used == ["x", "paid"]
    assert_array_equal(encoder.transform(table.select("paid", "x")), X)
    with pytest.raises(ValueError, match=r"No column is left.*'key' is not used: an identifier"):
        matrix(table.select("key"))


@pytest.mark.parametrize("columns", [["x", "shop"], ["shop"]])
def test_many_categories_take_one_column_that_is_as_good_on_new_rows(columns):
    table, y, _ = shops()
    encoder, X = fit(table.select(columns), y)
    new, y_new, true_effect = shops(seed=1)
    assert X.shape[1] == len(columns)
    assert correlation(encoder.transform(new)[:, -1], true_effect) > 0.9
    assert correlation(X[:, -1], y) == pytest.approx(
        correlation(encoder.transform(new)[:, -1], y_new), abs=0.04
    )
    assert encoder.transform(pl.DataFrame({"x": [0.0], "shop": ["new"]}))[0, -1] == 0


@pytest.mark.parametrize("copies", [1, 3])
def test_categories_that_say_nothing_leak_no_target(copies):
    table, y, _ = shops(1000, effect=0)
    table = pl.concat([table.with_columns(sparse=pl.when(pl.col("x") > 1).then("x"))] * copies)
    table = table.with_row_index("id")
    assert matrix(table, np.tile(y, (copies, 1))).shape[1] == 2


def test_a_category_that_lives_in_one_group_says_nothing_of_other_groups():
    table, y, _ = shops()
    assert fit(table, y, groups=table["shop"])[1].shape[1] == 1


def test_width_is_bounded_for_many_classes_and_for_no_target():
    table, _, true_effect = shops()
    classes = np.eye(40)[np.argsort(np.argsort(true_effect)) * 40 // len(true_effect)]
    assert matrix(table, classes).shape[1] == 1 + 8
    assert matrix(shops(n_shops=40)[0]).shape[1] == 1 + 24


def test_rows_of_no_weight_teach_nothing():
    table, y, _ = shops()
    weight = np.arange(len(y)) % 2
    corrupted = np.where(weight[:, None], y, 1e6)
    assert_allclose(matrix(table, corrupted, weight), matrix(table, y, weight), atol=1e-9)


def test_free_text_gives_its_predictive_words_and_survives_a_model_file():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    notes = [f"{['poor', 'great'][k]} stay in room {row}" for row, k in enumerate(y)]
    encoder, X = fit(pl.DataFrame({"note": notes}), np.eye(2)[y])
    assert X.shape[1] == 1
    assert abs(correlation(X, y)) > 0.99
    writer = Encoder()
    loaded = decode(writer.encode(encoder), writer.arrays)
    poor, great, missing = loaded.transform(pl.DataFrame({"note": ["Poor!", "so great", None]}))[
        :, 0
    ]
    assert poor * great < 0
    assert missing == 0


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        (pl.DataFrame(MIXED | {"size": ["big"] * 4}), ValueError, "'size' held a number.*'big'"),
        (pl.DataFrame(MIXED | {"sold": [1] * 4}), ValueError, "'sold' held a date"),
        (pd.DataFrame(MIXED | {"town": [[1]] * 4}), TypeError, "'town' holds collections"),
        (np.zeros((2, 3)), ValueError, "X has 3 features"),
        (pl.DataFrame(MIXED).head(0), ValueError, "empty"),
    ],
)
def test_new_rows_that_do_not_fit_are_refused(table, error, message):
    with pytest.raises(error, match=message):
        fit(TABLES["polars"])[0].transform(table)


@pytest.mark.parametrize(("unit", "days"), [("D", [0, 1]), ("M", [0, 31]), ("Q", [0, 90])])
def test_a_period_is_the_date_of_its_start(unit, days):
    table = pd.DataFrame({"when": [*pd.period_range("1970-01-01", periods=2, freq=unit), pd.NaT]})
    assert_array_equal(matrix(table)[:, 0], [*days, NAN])


def test_a_few_words_do_not_turn_measurements_into_an_identifier():
    values = np.arange(40) / 8
    with pytest.warns(TableWarning, match="'dose' has no number in 1 cell, such as 'n.d.'"):
        encoder, X = fit(pl.DataFrame({"dose": [*map(str, values), "n.d."]}))
    assert_array_equal(X[:, 0], [*values, NAN])
    with pytest.warns(TableWarning, match="no number in 1 cell"):
        later = encoder.transform(pd.DataFrame({"dose": ["lost", 2, None]}))
    assert_array_equal(later[:, 0], [NAN, 2, NAN])
    assert_array_equal(encoder.transform(pd.DataFrame({"dose": [0.5]})), [[0.5]])


@pytest.mark.filterwarnings("ignore:.*no number in 1 cell")
@pytest.mark.parametrize(("name", "form"), [("id", "{}"), ("code", "{:04}"), ("code", "A{}")])
def test_an_identifier_with_a_word_among_it_is_still_unused(name, form):
    table = pl.DataFrame({"x": range(41), name: [*map(form.format, range(40)), "lost"]})
    assert fit(table)[0].encoder.used == ["x"]


@pytest.mark.parametrize("form", ["C{}", "note {}"])
def test_missing_values_of_a_unique_column_are_used_if_they_predict(rng, form):
    is_missing, noise = rng.random(200) < 0.5, rng.normal(size=(200, 1))
    cells = [None if missing else form.format(row) for row, missing in enumerate(is_missing)]
    table = pl.DataFrame({"x": range(200), "cabin": cells})
    encoder, X = fit(table, noise + 2 * is_missing[:, None])
    assert_array_equal(X[:, 1], is_missing)
    assert encoder.encoder.describe()["cabin"] == "only whether it has a value"
    assert_array_equal(
        encoder.transform(pl.DataFrame({"x": [0, 0], "cabin": ["new", None]}))[:, 1], [0, 1]
    )
    assert fit(table, noise)[0].encoder.used == ["x"]


def days(*cells):
    return np.array(cells, "M8[m]").astype(float) / 1440


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_dates_mean_the_same_in_any_unit_or_as_day_first_text(unit):
    moments = ["2021-01-31T14:00", "2021-02-01T09:30"]
    encoder, X = fit(pd.DataFrame({"at": ["31/01/2021 14:00", "01/02/2021 09:30"]}))
    assert_allclose(X[:, 0], days(*moments), rtol=1e-15)
    assert_array_equal(encoder.transform(np.array(moments, f"M8[{unit}]")[:, None]), X)
    assert_array_equal(encoder.transform(pd.DataFrame({"at": ["01/02/2021 09:30"]})), X[1:])


@pytest.mark.parametrize("form", ["01/{0:02}/20{0:02}", "{},500"])
def test_ambiguous_cells_in_a_frame_are_categories_if_they_recur_and_else_refused(form):
    cells = [form.format(k) for k in range(1, 13)]
    with pytest.warns(TableWarning, match="could .* read as categories.*Convert the column"):
        encoder, X = fit(pd.DataFrame({"x": cells * 3}))
    assert_array_equal(X.sum(axis=0), [3] * 12)
    assert_array_equal(encoder.transform(pd.DataFrame({"x": cells})), X[:12])
    with pytest.raises(ValueError, match=r"could .*Convert the column"):
        fit(pd.DataFrame({"x": cells}))


def test_an_integer_beyond_the_range_of_floats_is_infinite():
    assert_array_equal(matrix([[1], [10**400], [-(10**400)]])[:, 0], [1, np.inf, -np.inf])


@pytest.mark.parametrize(
    ("at_fit", "utc"),
    [
        (pd.to_datetime(["2023-05-01 12:00"]).tz_localize("America/New_York"), ("17:00", "16:00")),
        (pd.to_datetime(["2023-05-01 12:00+05:30"]), ("06:30", "06:30")),
        (["2023-05-01T12:00-03:30"], ("15:30", "15:30")),
    ],
)
def test_times_without_a_zone_are_read_in_that_of_the_fit(at_fit, utc):
    encoder = fit(pd.DataFrame({"at": at_fit}))[0]
    later = ["2023-01-10 12:00", "2023-07-10 12:00", None]
    expected = [*days(f"2023-01-10T{utc[0]}", f"2023-07-10T{utc[1]}"), NAN]
    for cells in (later, pd.to_datetime(later)):
        with pytest.warns(TableWarning, match="read in that of the fit"):
            X = encoder.transform(pd.DataFrame({"at": cells}))
        assert_allclose(X[:, 0], expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("at_fit", "later"),
    [
        (["2023-01-10 12:00"], "2023-01-10 12:00+01:00"),
        (["2023-01-10 12:00+01:00", "2023-07-10 12:00+02:00"], "2023-01-10 12:00"),
    ],
)
def test_times_whose_zone_is_unclear_are_refused(at_fit, later):
    encoder = fit(pd.DataFrame({"at": at_fit}))[0]
    with pytest.raises(ValueError, match="time zone, but had"):
        encoder.transform(pd.DataFrame({"at": [later]}))


@pytest.mark.parametrize("dtype", [bool, "category", str, object])
@pytest.mark.parametrize("later", [[1, 0], [1.0, 0.0], ["1", "0"], ["TRUE", "FALSE"]])
def test_true_and_false_may_come_as_one_and_zero(dtype, later):
    encoder, X = fit(pd.DataFrame({"member": [True, False]}).astype(dtype))
    assert_array_equal(X[:, 0], [1, 0])
    assert_array_equal(encoder.transform(pd.DataFrame({"member": later})), X)


def test_categories_match_as_other_programs_write_them():
    days = np.array(["2024-01-01", "2024-02-01"], "M8[ns]")
    encoder, X = fit(pd.DataFrame({"month": pd.Categorical(days), "member": ["yes", "no"]}))
    for later in (days.astype("M8[s]"), ["2024-01-01", "2024-02-01 00:00:00"]):
        table = pd.DataFrame({"month": later, "member": [True, False]})
        assert_array_equal(encoder.transform(table), X)


def test_multiindex_columns_are_matched_by_name():
    table = pd.DataFrame({("a", "mean"): [1, 2], ("a", "max"): [3, 4], ("b", ""): ["u", "v"]})
    for columns in (table, table.iloc[:, :2]):
        encoder, X = fit(columns)
        assert_array_equal(encoder.transform(columns.iloc[:, ::-1]), X)


def test_an_empty_column_of_floats_may_hold_text_later():
    encoder = fit(pd.DataFrame({"x": [1, 2], "remark": NAN}))[0]
    later = pd.DataFrame({"x": [3, 4], "remark": ["late", "5"]})
    assert_array_equal(encoder.transform(later), [[3, NAN], [4, 5]])


@pytest.mark.parametrize(
    "write",
    [
        lambda label, row: (
            "monthly fee" if row % 4 == 0 else f"card {['shop', 'fuel'][label]} {row}"
        ),
        lambda label, row: f"今天{row}我们{('太难吃', '很好吃')[label]}{chr(0x4E00 + row)}",
        lambda label, row: f"खाना {('बुरा', 'मीठा')[label]} था {row}",
        lambda label, row: f"{['poor', 'great'][label]} stay {row // 4}",
        lambda label, row: f"shop.example/{('socks', 'phones')[label]}/{row}",
    ],
    ids=["stock phrase", "Chinese", "Hindi", "repeated", "path"],
)
def test_text_counts_by_its_words_though_it_repeats_or_has_no_spaces(rng, write):
    y = np.where(np.arange(400) % 4 == 0, 0, rng.integers(2, size=400))
    table = pl.DataFrame({"text": [write(label, row) for row, label in enumerate(y)]})
    encoder = fit(table[:300], np.eye(2)[y[:300]])[0]
    assert abs(correlation(encoder.transform(table[300:]), y[300:])) > 0.9


def test_one_long_cell_in_a_list_does_not_widen_the_others():
    rows = [[row, "ab"[row % 2]] for row in range(200)] + [[0, "long " * 20_000]]
    tracemalloc.start()
    X = matrix(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(X[:200, 0], range(200))
    assert peak < 10**7  # An array of fixed-width text would take 160 MB.
