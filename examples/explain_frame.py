"""Importances, partial dependence and SHAP values on a made-up frame of text, numbers and gaps.

It needs the shap package.
"""

import numpy as np
import pandas as pd
import shap
from matplotlib import pyplot
from sklearn.inspection import PartialDependenceDisplay

from sklearn_gtnn import QTNNRegressor


def make_deliveries(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    vehicle, distance = rng.integers(3, size=n_rows), rng.uniform(1, 20, n_rows)
    hour, weight = rng.uniform(6, 22, n_rows), rng.lognormal(size=n_rows)
    rush_hour = 15 * np.exp(-((hour - 17) ** 2) / 3)
    minutes = 10 + distance * (1.5 + vehicle / 2) + rush_hour + rng.normal(0, 2, n_rows)
    frame = pd.DataFrame(
        {
            "vehicle": np.array(["van", "scooter", "bicycle"])[vehicle],
            "distance": distance,
            "hour": hour,
            "weight": np.where(rng.random(n_rows) < 0.1, np.nan, weight),  # of no effect
        }
    )
    return frame, minutes


def main(**options) -> float:
    frame, y = make_deliveries(2000)
    model = QTNNRegressor(random_state=0, **options).fit(frame, y)
    figure, axes = pyplot.subplots(2, 2, figsize=(9, 6), layout="constrained")

    axes[0, 0].barh(frame.columns, model.feature_importances_)
    axes[0, 0].set(xlabel="feature_importances_")

    PartialDependenceDisplay.from_estimator(
        model, frame[:200], ["hour", "vehicle"], categorical_features=["vehicle"], ax=axes[1]
    )

    # shap hands rows over as an array, so they get their names back.
    explainer = shap.KernelExplainer(
        lambda rows: model.predict(pd.DataFrame(rows, columns=frame.columns)), frame[:50].to_numpy()
    )
    values = explainer.shap_values(frame[:60].to_numpy(), silent=True)
    for name, column in zip(frame.columns, values.T, strict=True):
        axes[0, 1].plot(column, [name] * len(column), "C0o", alpha=0.3)
    axes[0, 1].set(xlabel="SHAP value of 60 rows, in minutes")
    figure.savefig("explain_frame.png", dpi=90)

    shares = np.abs(values).sum(0) / np.abs(values).sum()
    print(pd.DataFrame({"importance": model.feature_importances_, "SHAP": shares}, frame.columns))
    return shares[-1]


if __name__ == "__main__":
    main()
