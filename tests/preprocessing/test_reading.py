"""Columns as people write them are read as the clean ones are, or get a message that names them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import CUT_SHORT, quick

from sklearn_gtnn.preprocessing.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::UserWarning", CUT_SHORT)

RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(900, size=200), "D"))
MOMENTS = DAYS + pd.to_timedelta(RNG.integers(1440, size=200), "min")
AMOUNTS = pd.Series(RNG.uniform(-3e6, 3e6, 200) / 10.0 ** RNG.integers(6, size=200)).round(2)
COLOURS = pd.Series(RNG.choice(["red", "dark blue", "crème"], 200))


def read(fitted, given=None):
    frames = [pd.DataFrame({"c": cells}) for cells in (fitted, fitted if given is None else given)]
    return Schema.of(frames[0]).read(frames[1])[:, 0]


def with_words(cells, *words):
    cells = cells.astype(object)
    cells[: len(words)] = words
    return cells


@pytest.mark.parametrize(
    "spelling",
    [
        *("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d.%m.%y", "%Y/%m/%d"),
        *("%Y.%m.%d", " %Y-%m-%d ", "%Y-%m-%d UTC", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"),
        *("%a %d/%m/%Y", "%A, %d %B %Y"),
    ],
)
def test_dates(spelling):
    np.testing.assert_array_equal(read(DAYS.dt.strftime(spelling)), read(DAYS))


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M UTC", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%c"],
)
def test_moments(spelling):
    np.testing.assert_array_equal(read(MOMENTS.dt.strftime(spelling)), read(MOMENTS))


@pytest.mark.parametrize("form", [None, object, str])
@pytest.mark.parametrize("frequency", ["D", "M", "Q"])
def test_periods(frequency, form):
    periods = DAYS.dt.to_period(frequency)
    cells = periods.astype(form) if form else periods
    np.testing.assert_array_equal(read(cells), read(periods.dt.to_timestamp()))


def test_times_of_day():
    expected = (MOMENTS - DAYS).dt.total_seconds()
    for cells in (MOMENTS.dt.time, MOMENTS.dt.strftime("%H:%M"), MOMENTS.dt.strftime("%I:%M %p")):
        np.testing.assert_array_equal(read(cells), expected)


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        " {:+} ".format,
        "{:.8e}".format,
        "${:,.2f}".format,
        "{}%".format,
        lambda value: f"({-value:,.2f})" if value < 0 else f"{value:,.2f}",
        lambda value: f"{abs(value)}{'-' * (value < 0)}",
        lambda value: Decimal(str(value)),
        lambda value: f"{value:.2f} €".replace(".", ","),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.-", "\u202f,−")),
        lambda value: f"{value:,.2f}".replace(",", "'"),
        lambda value: value if value > 0 else f"{value:.2f}".replace(".", ","),
    ],
)
def test_numbers(spell):
    np.testing.assert_array_equal(read(AMOUNTS.map(spell)), AMOUNTS)


@pytest.mark.parametrize("clean", [DAYS, AMOUNTS], ids=["dates", "numbers"])
def test_stray_words_are_gaps_at_fit_and_at_predict(clean):
    words = "NA", "unknown", "0000-00-00", "pending", "see note", "?", "#DIV/0!"
    cells, expected = with_words(clean.astype(str), *words), read(clean).copy()
    expected[: len(words)] = np.nan
    np.testing.assert_array_equal(read(cells), expected)
    np.testing.assert_array_equal(read(clean, cells), expected)
    assert np.isnan(read(cells, ["pending"]))


def test_a_gap_word_among_few_numbers_is_a_gap_but_another_word_is_a_level():
    np.testing.assert_array_equal(read(["1", "3", "n/a"]), [1, 3, np.nan])
    np.testing.assert_array_equal(read(["1", "3", "4+"]), [0, 1, 2])


def test_ids_that_python_would_take_for_numbers_stay_apart():
    assert len(set(read(["1_1", "11", "1_2", "12"]))) == 4


def test_spaces_make_one_level_unless_the_type_declares_them_apart():
    messy = COLOURS.mask(DAYS.dt.day < 10, COLOURS.str.replace(" ", "  ") + " ")
    messy = messy.mask(DAYS.dt.day > 20, COLOURS.str.normalize("NFD"))
    np.testing.assert_array_equal(read(messy), read(COLOURS))
    assert len(set(read(pd.Categorical(["Red", "red", " Red"])))) == 3


def test_levels_that_differ_in_case_stay_apart():
    with pytest.warns(UserWarning, match="'c' of X holds levels that differ only in case") as found:
        codes = read(["AA", "Aa", "aa", "BB"], ["AA", "Aa ", "aa", "BB", " bb", "aA"])
    assert len(found) == 1
    np.testing.assert_array_equal(codes, [0, 1, 2, 3, 3, np.nan])


def test_one_padded_cell_leaves_numbers_as_they_are():
    np.testing.assert_array_equal(read(["05", *map(str, range(10, 500))]), [5, *range(10, 500)])


@pytest.mark.parametrize("count", [3, 400])
def test_zero_padded_integers_are_levels(count):
    codes = [f"{code:05}" for code in np.linspace(501, 99950, count).astype(int)]
    np.testing.assert_array_equal(read(codes), range(count))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (DAYS[DAYS.dt.day <= 12].dt.strftime("%d/%m/%Y"), "day or the month first"),
        (DAYS.dt.strftime("%y/%m/%d"), "year first or last"),
        (with_words(DAYS.dt.strftime("%d/%m/%Y"), "03/27/2021"), "mixes dates|that can.t be read"),
        (["1,234", "950", "12,500"], "thousands or decimals"),
        (["1.234", "950", "12.500"], "thousands or decimals"),
        (AMOUNTS.abs().map("{} kg".format), "looks like numbers"),
        (AMOUNTS.map(lambda v: f"{'$€'[v > 0]}{abs(v)}"), "looks like numbers"),
        (DAYS.dt.strftime("%G-W%V"), "looks like numbers or dates"),
        (with_words(AMOUNTS, "<0.5"), "'<0.5' that can't be read"),
        (["2021-03-25 10:00", "2021-03-25 10:00+02:00"], "mixes dates and zoned dates"),
    ],
)
def test_doubt_at_fit_gets_a_warning_with_the_way_out(cells, message):
    with pytest.warns(UserWarning, match=f"Column 'c' of X .*({message}).*pd.to_datetime"):
        read(cells)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (COLOURS, " " + COLOURS.str.upper()),
        (pd.Categorical(COLOURS), COLOURS.str.title()),
        (pd.Categorical([-3, 5]), ["-3.0", "5.0"]),
        (pd.Categorical(np.float32([0.1, 2.7])), [0.1, 2.7]),
        (["a", None, None, None], ["a", "nan", "None", "<NA>"]),
        (pd.Categorical([True, False]), [1.0, 0.0]),
        (["yes", "no"], [True, False]),
        (pd.Categorical(["02130", "10001"]), [2130, 10001]),
        (["02130", "10001"], [2130, 10001]),
        (DAYS.astype("M8[us]").astype("category"), DAYS.astype("M8[ns]").astype("category")),
        (DAYS.astype("category"), DAYS.dt.date),
        (DAYS, DAYS.dt.strftime("%d %b %Y")),
        (DAYS[DAYS.dt.day > 12], DAYS[DAYS.dt.day > 12].dt.strftime("%d/%m/%Y")),
        (DAYS[DAYS.dt.day > 12], DAYS[DAYS.dt.day > 12].dt.strftime("%m/%d/%Y")),
        (DAYS.dt.strftime("%d/%m/%Y"), DAYS),
        (DAYS.dt.tz_localize("UTC"), DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        (AMOUNTS.map("${:,.2f}".format), AMOUNTS),
        (AMOUNTS, AMOUNTS.astype("category")),
    ],
)
def test_another_type_at_predict_reads_the_same(fitted, given):
    np.testing.assert_array_equal(read(fitted, given), read(fitted))


def test_the_order_of_day_and_month_is_stored():
    fitted = DAYS.dt.strftime("%d/%m/%Y")
    assert read(fitted, ["03/04/2021"]) == read([datetime.date(2021, 4, 3)])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (DAYS, DAYS.astype("M8[ms]").astype("int64")),
        (DAYS, DAYS.dt.strftime("%Y%m%d").astype(int)),
        (DAYS, ["03/04/2021"]),
        (DAYS, DAYS.dt.strftime("%Y%m%d")),
        (DAYS, COLOURS),
        (AMOUNTS, COLOURS),
        (AMOUNTS.astype(str), DAYS.astype(str)),
        (DAYS, MOMENTS.dt.time),
        (DAYS.dt.tz_localize("Asia/Tokyo"), DAYS),
        (DAYS, DAYS.dt.tz_localize("Asia/Tokyo")),
        (AMOUNTS, DAYS),
        (AMOUNTS, DAYS - DAYS[0]),
        (COLOURS, AMOUNTS),
        (COLOURS, DAYS),
    ],
)
def test_a_column_of_the_wrong_kind_is_an_error(fitted, given):
    with pytest.raises(ValueError, match="Column 'c' of X"):
        read(fitted, given)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (AMOUNTS.astype(str), AMOUNTS.astype(str).str.replace(".", ",")),
        (AMOUNTS.map("{}%".format), AMOUNTS / 100),
        (DAYS.dt.strftime("%m/%d/%Y"), DAYS.dt.strftime("%d/%m/%Y")),
        (DAYS, ["03/04/2021", "25/04/2021"]),
        (DAYS, ["soon"]),
        (COLOURS, ["rot", "blau", "red"]),
    ],
)
def test_a_batch_that_is_mostly_unreadable_or_unseen_gets_a_warning(fitted, given):
    with pytest.warns(UserWarning, match="Column 'c' of X"):
        read(fitted, given)


@pytest.fixture
def frame():
    columns = {"amount": AMOUNTS, "day": MOMENTS, "code": pd.Categorical(DAYS.dt.month % 3)}
    return pd.DataFrame(columns).assign(colour=COLOURS, id=[f"r{i}" for i in range(200)], one=1)


def test_feature_types(frame):
    types = quick(max_iter=1).fit(frame.assign(nothing=None), AMOUNTS).feature_types_
    assert list(types) == ["number", "date", "category", "category", *["ignored"] * 3]


def test_a_messy_frame_gives_the_clean_model(frame):
    messy = frame.assign(
        amount=AMOUNTS.map("{:,.2f}".format),
        day=MOMENTS.dt.strftime("%d.%m.%Y %H:%M"),
        colour=COLOURS.mask(AMOUNTS > 0, " " + COLOURS),
    )
    fits = [quick(max_iter=2).fit(X, AMOUNTS).predict(X) for X in (frame, messy)]
    np.testing.assert_array_equal(*fits)


def test_an_arrow_table_is_a_frame(frame):
    table = pa.Table.from_pandas(frame)
    model = quick(max_iter=2).fit(table, AMOUNTS)
    expected = quick(max_iter=2).fit(frame, AMOUNTS).predict(frame)
    np.testing.assert_array_equal(model.predict(table), expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table.select(table.column_names[::-1]))


@pytest.mark.parametrize("names", [[5, 2, 9], pd.MultiIndex.from_product([["a"], ["x", "y", "z"]])])
def test_columns_whose_names_are_no_text_must_keep_their_order(data, names):
    frame = pd.DataFrame(data[0], columns=names)
    model = quick(max_iter=1).fit(frame, data[1])
    np.testing.assert_array_equal(model.predict(frame), model.predict(data[0]))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_a_lazy_frame_is_refused(data):
    with pytest.raises(ValueError, match="collect"):
        quick().fit(pl.DataFrame(data[0]).lazy(), data[1])


def test_rows_of_no_weight_have_no_say_in_the_reading():
    cells = pd.DataFrame({"c": ["a", "b", "c", "d", *"123456" * 5]})
    y, weight = np.arange(34.0), np.arange(34) >= 4
    models = quick(max_iter=2).fit(cells, y, weight), quick(max_iter=2).fit(cells[4:], y[4:])
    np.testing.assert_array_equal(*(model.predict(cells[4:]) for model in models))


@pytest.mark.parametrize("has_text", [False, True])
def test_a_column_that_is_empty_in_a_streams_first_batch_is_learned(data, has_text):
    X, _ = data
    frame, y = pd.DataFrame({"a": X[:, 0], "late": 5000 + 300 * X[:, 1]}), X[:, 0] + 3 * X[:, 1]
    frame = frame.assign(kind=["x", "y"] * 120) if has_text else frame
    model = quick(learning_rate_init=0.02).partial_fit(frame.assign(late=np.nan), y)
    for _ in range(12):
        model.partial_fit(frame, y)
    assert model.score(frame, y) > 0.95
