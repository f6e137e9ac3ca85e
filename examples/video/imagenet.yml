# An ImageNet classifier on the objects that yolov8.txt finds. Put classifier.onnx beside this file.
property:
  gie-unique-id: 2
  process-mode: 2
  operate-on-gie-id: 1
  input-object-min-width: 32
  input-object-min-height: 32
  network-type: 1
  onnx-file: classifier.onnx
  model-engine-file: classifier.engine
  # labelfile-path: imagenet.txt
  network-mode: 2
  batch-size: 16
  scaling-filter: 1
  # There is one factor for all channels, so it stands for the mean of ImageNet's three deviations.
  offsets: 123.675;116.28;103.53
  net-scale-factor: 0.01735
