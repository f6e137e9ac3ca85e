// Parsers from a shared library that was written for nvinfer. One thread at a time may call each.
#pragma once

#include "video/decoder.h"

namespace camshaft::video {

/// The function that the config names. It is looked for before the engine is built, so that a fault shows at
/// once.
void* find_custom_parser(const Config& config);

BoxDecoder custom_box_decoder(void* function, const DecoderSetup& setup);
ClassDecoder custom_class_decoder(void* function, const DecoderSetup& setup);

}  // namespace camshaft::video
