#include "flow/variants.h"

#include <algorithm>

#include "camshaft/options.h"

namespace camshaft::flow {

std::string Variants::key_of(Findings findings) {
  std::string key;
  for (const Finding& finding : findings) {
    if (finding.type == Type::anything()) continue;
    key += finding.type.str() + ';';
    if (const std::optional<Tensor>& elements = finding.elements; elements && elements->bytes() > 0)
      key.append(reinterpret_cast<const char*>(elements->data()), elements->bytes());
  }
  return key;
}

void Variants::prepare(Findings findings, Program program) {
  prepared_[key_of(findings)] = std::make_shared<Program>(std::move(program));
}

std::shared_ptr<const Program> Variants::find(Findings findings,
                                              const std::function<bool()>& keep_going) const {
  std::string key = key_of(findings);
  if (const auto found = prepared_.find(key); found != prepared_.end()) return found->second;

  // Held while compiling, so that threads which want the same variant make it once.
  const std::scoped_lock lock(mutex_);
  if (const auto found = std::ranges::find(kept_, key, &Kept::first); found != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, found);
  } else {
    Program program = lower_(findings);
    compile_(program,
             Reporter({.on_progress = [&](const Progress&) { return !keep_going || keep_going(); }}));
    kept_.emplace_front(std::move(key), std::make_shared<const Program>(std::move(program)));
    if (kept_.size() > most_kept) kept_.pop_back();
  }
  return kept_.front().second;
}

}  // namespace camshaft::flow
