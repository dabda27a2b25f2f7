"""Tables and functions with the directions that their subject gives them."""

import numpy as np
from surrogate_functions import FUNCTIONS

#: Set from the columns' meanings, before any fit. The method was developed on these.
DEVELOPED_TABLES = {
    "concrete": {"cement": 1, "water": -1, "age": 1},
    "saratoga": {"livingArea": 1, "landValue": 1, "bathrooms": 1},
    "california": {"median_income": 1},
    "power": {"ambient_temperature": -1},
    "computers": {"speed": 1, "hd": 1, "ram": 1, "screen": 1},
    "wine_red": {"alcohol": 1, "volatile_acidity": -1},
    "abalone": {"shell_weight": 1, "height": 1},
    "yacht": {"froude_number": 1},
}
#: These were first run once it was settled.
KEPT_ASIDE_TABLES = {
    "sacramento": {"sqft": 1, "baths": 1},
    "energy": {"glazing_area": 1},
    "fish": {"MLOGP": 1},
    "airfoil": {"free_stream_velocity": 1},
    "card_spend": {"income": 1, "reports": -1},
    "doctor_visits": {"numchron": 1},
    "check_times": {"r_size": 1, "src_size": 1, "testthat_size": 1, "imports": 1},
    "wages": {"school": 1, "exper": 1},
}
TABLES = DEVELOPED_TABLES | KEPT_ASIDE_TABLES


def true_signs(name: str) -> list[int]:
    """For each input, the direction that the function keeps all over its box, or else 0."""
    function, low, high = FUNCTIONS[name]
    x = np.random.default_rng(0).uniform(low, high, (2000, len(low)))
    steps = np.diag(1e-3 * np.subtract(high, low))
    changes = np.array([function(*(x + step).T) - function(*x.T) for step in steps])
    return ((changes >= 0).all(1).astype(int) - (changes <= 0).all(1)).tolist()
