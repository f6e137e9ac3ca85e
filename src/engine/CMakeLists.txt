camshaft_layer(engine USES onnx plugin calibration passes tiling cpu cuda)
add_library(camshaft::camshaft ALIAS camshaft_engine)
target_compile_features(camshaft_engine PUBLIC cxx_std_20)

set_source_files_properties(engine.cpp PROPERTIES COMPILE_DEFINITIONS CAMSHAFT_VERSION="${PROJECT_VERSION}")
