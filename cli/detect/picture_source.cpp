#include <future>

#include "camshaft/file.h"
#include "camshaft/media.h"
#include "detect/source.h"
#include "files.h"

namespace camshaft::cli {
namespace {

class PictureSource final : public Source {
 public:
  explicit PictureSource(const SourceRequest& request)
      : copy_(request.copy), pixels_(std::async(std::launch::async, [content = read_file(request.file)] {
          return decode_rgb(content);
        })) {}

  std::optional<DecodedFrame> read() override {
    if (!pixels_.valid()) return std::nullopt;
    const auto pixels = std::make_shared<Tensor>(pixels_.get());
    const video::Frame frame{.format = video::PixelFormat::rgb,
                             .width = static_cast<int>(pixels->shape()[1]),
                             .height = static_cast<int>(pixels->shape()[0]),
                             .planes = {{{pixels->data()}}}};
    return DecodedFrame{frame, std::nullopt, pixels};
  }

  void append_to_copy(const DecodedFrame& decoded) override {
    encoded_ = std::async(std::launch::async, [pixels = std::static_pointer_cast<Tensor>(decoded.owner)] {
      return encode_png(*pixels);
    });
  }

  void finish_copy() override { replace_file(copy_, encoded_.get()); }

 private:
  std::filesystem::path copy_;
  std::future<Tensor> pixels_;
  std::future<std::string> encoded_;
};

}  // namespace

std::unique_ptr<Source> open_picture(const SourceRequest& request) {
  return std::make_unique<PictureSource>(request);
}

}  // namespace camshaft::cli
