#include "accuracy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/text.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

using Numbers = std::span<const double>;

double cosine_distance(Numbers got, Numbers expected) {
  if (std::ranges::equal(got, expected)) return 0;
  const auto dot = [](Numbers a, Numbers b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const double norms = std::sqrt(dot(got, got) * dot(expected, expected));
  return norms == 0 ? 1 : 1 - dot(got, expected) / norms;
}

/// A NaN makes the loss NaN or, under l0, counts as a miss.
double loss_between(Numbers got, Numbers expected, const Settings& settings) {
  if (settings.loss == Loss::cosine) return cosine_distance(got, expected);
  double sum = 0;
  double largest = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    const double gap = got[k] == expected[k] ? 0 : std::abs(got[k] - expected[k]);
    if (settings.loss == Loss::l0) {
      const double allowed =
          settings.absolute_tolerance + settings.relative_tolerance * std::abs(expected[k]);
      sum += gap == 0 || (std::isfinite(gap) && gap <= allowed) ? 0 : 1;
    } else {
      sum += settings.loss == Loss::l2 ? gap * gap : gap;
    }
    if (gap > largest || std::isnan(gap)) largest = gap;
  }
  return settings.loss == Loss::l_infinity ? largest : sum / std::max(static_cast<double>(got.size()), 1.0);
}

Port port_of(const NamedTensor& output) {
  Port port = {.name = output.name, .dtype = output.tensor.dtype()};
  for (const int64_t size : output.tensor.shape()) port.axes.push_back({.size = size, .usual = size});
  return port;
}

}  // namespace

void check_accuracy(std::span<const NamedTensor> outputs, const Settings& settings) {
  std::vector<Port> ports(outputs.size());
  std::ranges::transform(outputs, ports.begin(), port_of);
  for (const auto& [name, file] : settings.reference_files)
    require_port("--loadRefOutputs", name, ports, "output");

  const std::string_view measure = cli::split(loss_names, '|').at(static_cast<size_t>(settings.loss));
  std::vector<std::string> failures;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const std::string* const file = find_named(settings.reference_files, ports[k].name);
    if (file == nullptr) continue;
    const Datum reference =
        cli::at_place("--loadRefOutputs", [&] { return read_tensor_file(parse_path(*file), ports[k]); });
    const Tensor expected = std::get<Tensor>(reference).converted(DType::f64);
    const Tensor got = outputs[k].tensor.converted(DType::f64);
    const double loss = loss_between(got.values<double>(), expected.values<double>(), settings);
    info("The {} loss of output {} against {} is {:g}", measure, ports[k].name, *file, loss);
    if (std::isnan(loss) || loss > settings.most_loss) failures.push_back(cli::in_quotes(ports[k].name));
  }
  if (failures.empty()) return;
  throw cli::bad_argument("the {} loss of {} is over the --accuracyThreshold of {:g}", measure,
                          fmt::join(failures, ", "), settings.most_loss)
      .hint("`camshaft check` finds the step where the results depart from the model's");
}

}  // namespace camshaft::camexec
