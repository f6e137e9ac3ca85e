// Pictures as 8-bit RGB.
#include <png.h>

#include <algorithm>

#include "base/error.h"
#include "camshaft/media.h"
#include "media/picture.h"

namespace camshaft {

Tensor decode_rgb(std::string_view content) {
  using media::Picture;
  const Picture picture = media::decode(content);
  Tensor pixels(DType::u8, {picture.height(), picture.width(), Picture::channels});
  std::ranges::transform(
      std::span(picture.row(0), pixels.size()), pixels.values<uint8_t>().begin(), [](uint16_t level) {
        return static_cast<uint8_t>((level + Picture::level_step / 2) / Picture::level_step);
      });
  return pixels;
}

std::string encode_png(const Tensor& pixels) {
  const std::vector<int64_t>& shape = pixels.shape();
  if (pixels.dtype() != DType::u8 || shape.size() != 3 || shape[2] != media::Picture::channels)
    throw argument_error("a picture must be u8[height,width,3], not {}", describe(pixels));
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(shape[1]),
                  .height = static_cast<png_uint_32>(shape[0]),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string content(size, '\0');
  if (png_image_write_to_memory(&image, content.data(), &size, 0, pixels.data(), 0, nullptr) == 0)
    throw file_error("cannot encode {} as a PNG picture: {}", describe(pixels), image.message);
  content.resize(size);
  return content;
}

}  // namespace camshaft
