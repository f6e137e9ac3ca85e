// Parsers as they are written for nvinfer, with the structs that its headers declare. Compile with -DANGLE
// for those of DeepStream 9.
#include <cstring>
#include <string>
#include <vector>

struct Dims {
  unsigned numDims, d[8], numElements;
};
struct LayerInfo {
  int dataType;
  Dims inferDims;
  int bindingIndex;
  const char* layerName;
  void* buffer;
  int isInput;
};
struct NetworkInfo {
  unsigned width, height, channels;
};
struct ParseDetectionParams {
  unsigned numClassesConfigured;
  std::vector<float> perClassPreclusterThreshold, perClassPostclusterThreshold;
  std::vector<float>& perClassThreshold;
};
struct ObjectDetectionInfo {
  unsigned classId;
  float left, top, width, height, detectionConfidence;
#ifdef ANGLE
  float rotation_angle;
#endif
};
struct Attribute {
  unsigned attributeIndex, attributeValue;
  float attributeConfidence;
  char* attributeLabel;
};

/// Takes rows of class, score, and corners as shares of the network's size.
extern "C" bool ParseShares(const std::vector<LayerInfo>& layers, const NetworkInfo& network,
                            const ParseDetectionParams& params, std::vector<ObjectDetectionInfo>& objects) {
  const LayerInfo& layer = layers[0];
  if (std::strcmp(layer.layerName, "shares") != 0 || layer.dataType != 0 || layer.inferDims.numDims != 2)
    return false;
  for (unsigned k = 0; k < layer.inferDims.d[0]; ++k) {
    const float* row = static_cast<const float*>(layer.buffer) + k * layer.inferDims.d[1];
    const auto id = static_cast<unsigned>(row[0]);
    if (id >= params.numClassesConfigured || row[1] < params.perClassThreshold[id]) continue;
    objects.push_back({id, row[2] * network.width, row[3] * network.height, (row[4] - row[2]) * network.width,
                       (row[5] - row[3]) * network.height, row[1]});
  }
  return true;
}

/// Reports every class above the threshold, and names the first itself.
extern "C" bool ParseEvery(const std::vector<LayerInfo>& layers, const NetworkInfo&, float threshold,
                           std::vector<Attribute>& attributes, std::string& description) {
  for (unsigned k = 0; k < layers[0].inferDims.numElements; ++k) {
    const float score = static_cast<const float*>(layers[0].buffer)[k];
    if (score > threshold)
      attributes.push_back({0, k, score, attributes.empty() ? strdup("own name") : nullptr});
  }
  description = "a text that is too long to be kept inside the string";
  return true;
}
