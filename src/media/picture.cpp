#include "media/picture.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>
#include <png.h>

#include "base/error.h"
#include "base/text.h"
#include "camshaft/media.h"

namespace camshaft::media {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view jpeg_magic = "\xff\xd8\xff";
constexpr std::string_view png_magic = "\x89PNG";
constexpr int64_t most_pixels = int64_t{1} << 28;

/// EXIF's orientation, from 1 (as stored) to 8. Data that cannot be read counts as 1, as in picture viewers.
uint32_t exif_orientation(std::string_view tiff) {
  constexpr uint32_t orientation_tag = 0x0112;
  constexpr size_t entry_bytes = 12;
  const auto number = [tiff](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
      value =
          value << 8 | static_cast<unsigned char>(tiff[at + (tiff.starts_with("MM") ? i : bytes - 1 - i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) == orientation_tag) return number(entry + 8, 2);
  }
  return 1;
}

Picture turned_upright(Picture stored, std::string_view exif) {
  const uint32_t orientation = exif_orientation(exif);
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposes = orientation >= 5;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  Picture upright =
      transposes ? Picture(stored.width(), stored.height()) : Picture(stored.height(), stored.width());
  for (int64_t y = 0; y < stored.height(); ++y) {
    const uint16_t* const pixels = stored.row(mirrors_rows ? stored.height() - 1 - y : y);
    for (int64_t x = 0; x < stored.width(); ++x) {
      std::copy_n(pixels + (mirrors_columns ? stored.width() - 1 - x : x) * Picture::channels,
                  Picture::channels,
                  upright.row(transposes ? x : y) + (transposes ? y : x) * Picture::channels);
    }
  }
  return upright;
}

/// Both libraries report a fault through a callback that must not return. This turns that into an `Error`.
class Trap {
 public:
  explicit Trap(std::string_view format) : format_(format) {}

  /// `calls` may be left by a jump, so it must hold nothing that has a destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(target_) != 0)
      throw file_error("the {} picture is damaged or unsupported: {}", format_, message_);
    calls();
  }

  [[noreturn]] void spring(const char* message) {
    message_ = message;
    std::longjmp(target_, 1);
  }

 private:
  std::string_view format_;
  std::string message_;
  std::jmp_buf target_{};
};

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = &trap_;
    errors_.error_exit = on_error;
    errors_.emit_message = on_warning;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Picture decode(std::string_view content) {
    trap_.guard([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(content.data()), content.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    Picture picture(jpeg_.image_height, jpeg_.image_width);
    jpeg_.out_color_space = jpeg_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    trap_.guard([&] { jpeg_start_decompress(&jpeg_); });

    std::vector<JSAMPLE> line(picture.width() * jpeg_.output_components);
    for (int64_t y = 0; y < picture.height(); ++y) {
      JSAMPROW start = line.data();
      trap_.guard([&] { jpeg_read_scanlines(&jpeg_, &start, 1); });
      widen(line, picture.row(y));
    }
    return turned_upright(picture, exif());
  }

 private:
  static void on_error(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    jpeg->err->format_message(jpeg, message.data());
    static_cast<Trap*>(jpeg->client_data)->spring(message.data());
  }

  /// Where pixels are missing, libjpeg only warns, and makes them up. Its other warnings are harmless.
  static void on_warning(j_common_ptr jpeg, int /*level*/) {
    constexpr std::array<int, 4> losses = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                           JWRN_MUST_RESYNC};
    if (std::ranges::count(losses, jpeg->err->msg_code) > 0) on_error(jpeg);
  }

  void widen(const std::vector<JSAMPLE>& line, uint16_t* samples) const {
    if (jpeg_.out_color_space == JCS_RGB) {
      for (const JSAMPLE level : line) *samples++ = level * Picture::level_step;
      return;
    }
    // Adobe's files store the light that an ink lets through; others store the ink.
    const auto light = [&](size_t i) { return jpeg_.saw_Adobe_marker == TRUE ? line[i] : 255 - line[i]; };
    for (size_t pixel = 0; pixel < line.size(); pixel += 4) {
      for (size_t ink = 0; ink < 3; ++ink)
        *samples++ = light(pixel + ink) * light(pixel + 3) * Picture::level_step / 255;
    }
  }

  [[nodiscard]] std::string_view exif() const {
    constexpr std::string_view label = "Exif\0\0"sv;
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(label)) return data.substr(label.size());
    }
    return {};
  }

  Trap trap_{"JPEG"};
  jpeg_error_mgr errors_{};
  jpeg_decompress_struct jpeg_{};
};

class PngDecoder {
 public:
  PngDecoder()
      : png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &trap_, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode(std::string_view content) {
    if (info_ == nullptr) throw std::bad_alloc();
    trap_.guard([&] {
      png_set_read_fn(png_, &content, on_read);
      png_read_info(png_, info_);
    });
    Picture picture(png_get_image_height(png_, info_), png_get_image_width(png_, info_));
    std::vector<png_bytep> rows(picture.height());
    for (int64_t y = 0; y < picture.height(); ++y) rows[y] = reinterpret_cast<png_bytep>(picture.row(y));
    trap_.guard([&] {
      png_set_expand_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_strip_alpha(png_);
      png_set_swap(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);
    });
    return turned_upright(picture, exif());
  }

 private:
  static void on_error(png_structp png, png_const_charp message) {
    static_cast<Trap*>(png_get_error_ptr(png))->spring(message);
  }

  static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  static void on_read(png_structp png, png_bytep destination, size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) png_error(png, "the file is truncated");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(destination), count));
  }

  [[nodiscard]] std::string_view exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &size, &data);
    return {reinterpret_cast<const char*>(data), size};
  }

  Trap trap_{"PNG"};
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture::Picture(int64_t height, int64_t width) {
  if (height * width > most_pixels) {
    throw file_error("the picture is too large: {} by {} pixels, and the limit is {} megapixels", width,
                     height, most_pixels / 1'000'000);
  }
  samples_ = Tensor(DType::u16, {height, width, channels});
}

Picture decode(std::string_view content) {
  return content.starts_with(jpeg_magic) ? JpegDecoder().decode(content) : PngDecoder().decode(content);
}

}  // namespace camshaft::media

bool camshaft::is_picture(std::string_view content) {
  return content.starts_with(media::jpeg_magic) || content.starts_with(media::png_magic);
}
