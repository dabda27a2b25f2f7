import numpy as np
import pandas as pd
import pytest
from helpers import CUT_SHORT, coverage, quick

from sklearn_gtnn.preprocessing.calendar import PARTS

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def test_the_parts_are_pandas():
    when = pd.date_range("1895-01-01", "2105-01-01", freq="1237min")
    seconds = (when - pd.Timestamp(0, unit="s")).total_seconds().to_numpy()
    month, day, weekday = (when.month - 3) % 12, when.day - 1, (when.day_of_week - 3) % 7
    expected = {
        "hour": when.hour,
        "weekday": weekday,
        "hour of the week": 24 * weekday + when.hour,
        "day of the month": day,
        "day of the year": 31 * month + day,
        "weekday of the month": 35 * month + 7 * (day // 7) + weekday,
    }
    for part, levels in expected.items():
        np.testing.assert_array_equal(PARTS[part](seconds), levels)


def test_holidays_come_round_in_the_future():
    days = pd.date_range("2010-01-01", "2021-12-31")
    is_fourth_thursday = (days.month == 11) & (days.day_of_week == 3) & ((days.day - 1) // 7 == 3)
    is_holiday = is_fourth_thursday | ((days.month == 12) & (days.day == 25))
    y = (
        -8.0 * is_holiday
        + 2 * (days.day_of_week > 4)
        + np.random.default_rng(0).normal(size=len(days))
    )
    frame, is_past = pd.DataFrame({"day": days}), days.year < 2021
    predictions = quick(max_iter=10).fit(frame[is_past], y[is_past]).predict(frame[~is_past])
    np.testing.assert_array_equal(predictions < -3.5, is_holiday[~is_past])


def test_a_calendar_without_effects_adds_only_its_cycles():
    frame = pd.DataFrame({"day": pd.date_range("2010-01-01", periods=2000)})
    model = quick(max_iter=1).fit(frame, np.random.default_rng(0).normal(size=2000))
    assert model.module_.architecture.n_inputs == 5


def test_only_a_line_goes_on_past_the_last_date():
    # Mondays within one year have no cycle.
    frame = pd.DataFrame({"day": pd.date_range("2020-01-06", periods=50, freq="7D")})
    y = np.arange(50) / 10 + np.sin(np.arange(50) / 3)
    model = quick(warm_start=True).fit(frame[:40], y[:40])
    steps = np.diff(model.predict(frame[40:48]))
    np.testing.assert_allclose(steps, steps[0], atol=1e-6)
    assert steps[0] == pytest.approx(1 / 10, rel=0.3)
    assert np.ptp(np.diff(model.fit(frame, y).predict(frame[40:48]))) > 0.01


def test_intervals_widen_outside_the_dates_only_if_the_level_has_wandered():
    frame, t = pd.DataFrame({"day": pd.date_range("2010-01-01", periods=3000)}), np.arange(3000)
    line, seen = t / 1000 + np.random.default_rng(0).normal(0, 0.1, 3000), slice(300, 2700)
    y = np.c_[line, line + np.sin(t / 150)]
    model = quick().fit(frame[seen], y[seen])
    deviation = model.predict(frame, return_std=True)[1]
    widening = deviation[[0, 2710, 2999]] / np.median(deviation[seen], axis=0)
    assert (widening[:, 0] < 1.5).all()
    assert widening[[0, 2], 1].min() > 2 * widening[1, 1]
    assert coverage(model, frame[2700:], y[2700:]) > 0.8
    np.testing.assert_allclose(model.predict(frame[-1:], return_std=True)[1], deviation[-1:])


def test_a_season_that_was_seen_once_comes_round_again():
    days = pd.date_range("2020-01-01", periods=560)
    frame, season = pd.DataFrame({"day": days}), np.sin(2 * np.pi * np.arange(560) / 365.25)
    model = quick().fit(frame[:420], season[:420] + np.random.default_rng(0).normal(0, 0.1, 420))
    assert np.abs(model.predict(frame[420:]) - season[420:]).mean() < 0.2
