"""A copy of the module that a model predicts with. ONNX and C are made from it too."""

import copy

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.nn.scaling import ScaledNetwork


def frozen_module(model: Model, keepdim: bool = False) -> ScaledNetwork:
    """In float64 on the CPU. It takes cells as the model's schema reads them."""
    module = copy.deepcopy(model.build(ScaledNetwork, keepdim))
    # In two steps, since Apple's GPUs can't convert to float64.
    return module.cpu().double().requires_grad_(False).eval()


def numeric_module(model: Model, keepdim: bool = False) -> ScaledNetwork:
    """For callers that can only pass numbers."""
    if columns := model.preprocessor.encoder.schema.columns("category", "date"):
        raise ValueError(
            f"This needs a model of numeric inputs, and the columns at positions {columns} "
            "hold categories or dates. Encode them before fit, as with a ColumnTransformer."
        )
    return frozen_module(model, keepdim)
