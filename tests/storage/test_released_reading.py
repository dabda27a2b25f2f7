"""A model of format 2 goes on reading its columns as it did."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_gtnn import load

STEM = Path(__file__).parents[1] / "estimators" / "released" / "format_2" / "readings"


@pytest.mark.parametrize("suffix", [".npz", ".pickle"])
def test_a_format_2_model_reads_as_it_did_even_when_saved_again(suffix, tmp_path):
    """Zones are UTC, GMT+0200 lies west, "55" is 2055, "3.10" is 3.1, and "nan" is no gap."""
    expected, path = json.loads(STEM.with_suffix(".json").read_text()), STEM.with_suffix(suffix)
    frame = pd.DataFrame(expected["X"])
    frame["zoned"] = pd.to_datetime(frame["zoned"], utc=True).dt.tz_convert("Australia/Sydney")
    model = load(path) if suffix == ".npz" else pickle.loads(path.read_bytes())
    model.save(tmp_path / "again")
    for estimator in (model, load(tmp_path / "again")):
        np.testing.assert_allclose(estimator.predict(frame), expected["y"], rtol=1e-7)
