"""A fitted model as a torch module, an ONNX graph or C source."""
