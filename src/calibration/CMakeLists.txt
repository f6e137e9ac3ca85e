camshaft_layer(calibration USES media onnx passes)
