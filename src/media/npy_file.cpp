#include "camshaft/npy_file.h"

#include <algorithm>

#include "base/file.h"
#include "camshaft/error.h"
#include "camshaft/media.h"

namespace camshaft {

Tensor map_npy(const std::filesystem::path& path) {
  const Blob content = map_file(path);
  try {
    const std::optional<Tensor> view = view_npy(content.text());
    return view ? Tensor::borrow(view->dtype(), view->shape(), view->data(), content.owner)
                : decode_npy(content.text());
  } catch (Error& error) {
    error.within(path.string());
    throw;
  }
}

struct NpyDraft::Storage : DraftFile {
  using DraftFile::DraftFile;
};

NpyDraft::NpyDraft(const std::filesystem::path& path, DType dtype, const std::vector<int64_t>& shape)
    : storage_(std::make_shared<Storage>(path)) {
  const std::string header = npy_header(dtype, shape);
  std::byte* const start =
      storage_->map(header.size() + Tensor::borrow(npy_type(dtype), shape, nullptr).bytes());
  std::ranges::copy(std::as_bytes(std::span(header)), start);
  tensor_ = Tensor::borrow(npy_type(dtype), shape, start + header.size(), storage_);
}

void NpyDraft::commit() { storage_->commit(Durability::cached); }

}  // namespace camshaft
