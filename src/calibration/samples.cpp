#include "calibration/samples.h"

#include <unistd.h>

#include <fstream>

#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "base/text.h"
#include "camshaft/media.h"

namespace camshaft::calibration {
namespace {

namespace fs = std::filesystem;

/// A sum does not depend on the order of its parts.
void add_to(Digest& sum, const Digest& part) {
  sum.low += part.low;
  sum.high += part.high;
}

media::Arrays arrays_of(const Tensors& tensors) {
  media::Arrays arrays;
  for (const auto& entry : tensors)
    arrays[entry.first] = [tensor = entry.second] { return media::ArrayReader::of(tensor); };
  return arrays;
}

class FileSamples final : public Samples {
 public:
  FileSamples(Files files, Preprocessing pictures, int threads, Reporter reporter)
      : files_(std::move(files)),
        pictures_(std::move(pictures)),
        threads_(threads),
        reporter_(std::move(reporter)) {}

  Digest digest() override {
    if (digest_) return *digest_;
    std::vector<Digest> parts(files_.size());
    run_jobs(
        files_.size(), threads_, [&](size_t k) { parts[k] = digest_of(map_file(files_[k]).bytes); },
        [&](size_t done) { reporter_.progress("reading the samples", done, files_.size()); });
    digest_.emplace();
    for (const Digest& part : parts) add_to(*digest_, part);
    return *digest_;
  }

  void feed(Batcher& batcher, std::string_view stage) override {
    constexpr int most_at_once = 8;  // A photograph takes some 100 MB while it is decoded.
    const size_t window = std::min(threads_, most_at_once);
    for (size_t first = 0; first < files_.size(); first += window) {
      std::vector<media::Arrays> opened(std::min(window, files_.size() - first));
      run_jobs(opened.size(), threads_,
               [&](size_t k) { opened[k] = arrays_for(files_[first + k], batcher); });
      for (size_t k = 0; k < opened.size(); ++k) {
        const auto report = [&](size_t done, size_t total) {
          const bool is_alone = files_.size() == 1;
          reporter_.progress(stage, is_alone ? done : first + k, is_alone ? total : files_.size());
        };
        if (!batcher.add(files_[first + k].string(), opened[k], report)) return;
      }
    }
  }

 private:
  [[nodiscard]] media::Arrays arrays_for(const fs::path& file, const Batcher& batcher) const {
    const Blob content = map_file(file);
    try {
      if (!is_picture(content.text())) return media::arrays_in(file, content);
      const Port input = batcher.picture_input();
      return arrays_of({{input.name, decode_picture(content.text(), input, pictures_)}});
    } catch (Error& error) {
      throw error.within(file.string());
    }
  }

  Files files_;
  Preprocessing pictures_;
  int threads_;
  Reporter reporter_;
  std::optional<Digest> digest_;
};

/// Tensors in a file that has no name, so that nothing is left behind.
class Spool {
 public:
  Spool() {
    std::error_code unknown;
    std::string name = fs::temp_directory_path(unknown) / "camshaft-samples-XXXXXX";
    if (const int descriptor = unknown ? -1 : mkstemp(name.data()); descriptor >= 0) {
      file_.open(name, std::ios::in | std::ios::out | std::ios::binary);
      close(descriptor);
      fs::remove(name, unknown);
    }
    check(file_.is_open());
  }

  void append(const Tensors& tensors) {
    file_.seekp(0, std::ios::end);
    Stored& stored = batches_.emplace_back(Stored{file_.tellp()});
    for (const auto& [name, tensor] : tensors) {
      stored.types.emplace(name, Tensor::borrow(tensor.dtype(), tensor.shape(), nullptr));
      file_.write(reinterpret_cast<const char*>(tensor.data()), static_cast<std::streamsize>(tensor.bytes()));
    }
    check(file_.flush().good());
  }

  Tensors at(size_t batch) {
    file_.seekg(batches_[batch].start);
    Tensors tensors;
    for (const auto& [name, type] : batches_[batch].types) {
      Tensor& tensor = tensors[name] = Tensor(type.dtype(), type.shape());
      file_.read(reinterpret_cast<char*>(tensor.data()), static_cast<std::streamsize>(tensor.bytes()));
    }
    check(file_.good());
    return tensors;
  }

 private:
  struct Stored {
    std::streampos start;
    Tensors types;  // Without elements.
  };

  static void check(bool is_sound) {
    if (is_sound) return;
    throw file_error("cannot keep the calibration data in a temporary file")
        .hint("set TMPDIR to a folder that has room for it, or give the data as files");
  }

  std::fstream file_;
  std::vector<Stored> batches_;
};

class CallbackSamples final : public Samples {
 public:
  CallbackSamples(std::function<std::optional<Tensors>()> next_batch, bool is_read_again, Reporter reporter)
      : next_batch_(std::move(next_batch)), reporter_(std::move(reporter)) {
    if (is_read_again) spool_.emplace();
  }

  Digest digest() override {
    if (taken_ == 0 && !spool_) spool_.emplace();
    while (take()) reporter_.progress("reading the samples", taken_, 0);
    return digest_;
  }

  void feed(Batcher& batcher, std::string_view stage) override {
    ensure(spool_ || taken_ == 0, "calibration data that was not kept is read again");
    for (size_t batch = 0;; ++batch) {
      const auto report = [&](size_t, size_t) { reporter_.progress(stage, batch, is_drained_ ? taken_ : 0); };
      const std::optional<Tensors> tensors = batch < taken_ ? spool_->at(batch) : take();
      if (!tensors || !batcher.add(fmt::format("calibration batch {}", batch), arrays_of(*tensors), report))
        return;
    }
  }

 private:
  std::optional<Tensors> take() {
    std::optional<Tensors> tensors = is_drained_ ? std::nullopt : next_batch_();
    is_drained_ = !tensors;
    if (is_drained_) return std::nullopt;
    std::string summary;
    for (const auto& [name, tensor] : *tensors)
      summary += fmt::format("{} {} {}\n", name, describe(tensor),
                             digest_of(std::span(tensor.data(), tensor.bytes())));
    add_to(digest_, digest_of(summary));
    if (spool_) spool_->append(*tensors);
    ++taken_;
    return tensors;
  }

  std::function<std::optional<Tensors>()> next_batch_;
  Reporter reporter_;
  std::optional<Spool> spool_;
  size_t taken_ = 0;
  bool is_drained_ = false;
  Digest digest_;
};

}  // namespace

std::unique_ptr<Samples> samples_in_files(Files files, Preprocessing pictures, int threads,
                                          const Reporter& reporter) {
  return std::make_unique<FileSamples>(std::move(files), std::move(pictures), threads, reporter);
}

std::unique_ptr<Samples> samples_from_callback(std::function<std::optional<Tensors>()> next_batch,
                                               bool is_read_again, const Reporter& reporter) {
  return std::make_unique<CallbackSamples>(std::move(next_batch), is_read_again, reporter);
}

}  // namespace camshaft::calibration
