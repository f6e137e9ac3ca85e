# A classifier that reads each mark that ink.txt finds.
property:
  gie-unique-id: 2
  process-mode: 2
  operate-on-gie-id: 1
  network-type: 1
  onnx-file: ../digits/model.onnx
  model-engine-file: digits.engine
  labelfile-path: ../digits/labels.txt
  batch-size: 16
  model-color-format: 2
  net-scale-factor: 0.00392156862745098
  scaling-filter: 1
