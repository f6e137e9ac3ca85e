#include "cuda/epilogue.h"

#include <cstring>

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/narrowing.h"
#include "ir/queries.h"
#include "ops/product_of.h"

namespace camshaft::cuda {
namespace {

/// More would crowd out the sums.
constexpr size_t most_tables = 4;

/// Which column an output element comes from, in terms of the output's counters, and how many there are.
struct Column {
  int axis;
  Dim index;
  Dim count;

  explicit Column(const Problem& problem)
      : axis(ops::column_axis(problem.op, problem.output.rank())),
        index(counters(problem.output.shape())[axis]),
        count(problem.output.shape()[axis]) {
    const auto* conv = problem.op.as<ops::Conv>();
    if (conv == nullptr) return;
    index = conv->origins_of(problem.output.shape())[axis];
    count *= product(conv->phases);
  }
};

/// An epilogue, less the row of a table that it begins by adding to its integer sums. They can as well start
/// from that, which holds no register while the kernel multiplies.
struct HeadStart {
  Expr rest;
  std::vector<Tensor> rows;
  Dim choice = -1;  // Of a row, or of none if negative.

  /// For an epilogue `with_narrow_integers`.
  static HeadStart of(const Problem& problem, const Expr& epilogue) {
    const Expr sum = Expr::result(0, DType::i32);
    std::vector<Expr> readers = post_order(epilogue);
    const ExprSet parts(readers.begin(), readers.end());
    std::erase_if(readers, [&](const Expr& expr) { return std::ranges::count(expr.operands(), sum) == 0; });
    if (readers.size() != 1 || !readers[0].is_call(Fn::add)) return {epilogue};
    const Expr total = readers[0].cast_to(DType::i32);
    const Expr& addend = readers[0].operands()[1];
    if (!parts.contains(total) || !picks_a_row(problem, addend)) return {epilogue};

    HeadStart found = {rewrite(epilogue, [&](const Expr& expr) { return expr == total ? sum : expr; }),
                       {},
                       addend.operands()[0].dim()};
    const Tensor& table = problem.inputs[addend.slot()].constant.value();
    const int64_t columns = table.shape()[1];
    for (int64_t row = 0; row < table.shape()[0]; ++row)
      found.rows.push_back(Tensor::borrow(DType::i32, {columns}, &table.values<int32_t>()[row * columns],
                                          std::make_shared<Tensor>(table)));
    return found;
  }

 private:
  static bool picks_a_row(const Problem& problem, const Expr& load) {
    if (load.kind() != Expr::Kind::load) return false;
    const Operand& table = problem.inputs[load.slot()];
    const std::optional<Indices> at = load.plain_indices();
    const Column column(problem);
    // With phases, the row might differ from one column to the next.
    return column.count == problem.output.shape()[column.axis] && table.constant &&
           table.dtype() == DType::i32 && at && at->size() == 2 && table.shape()[1] == column.count &&
           at->back() == column.index && (at->front().index_mask() >> column.axis & 1) == 0 &&
           proven_less(at->front(), table.shape()[0]);
  }
};

/// The loads that read one word of a constant for each column.
std::vector<Expr> table_loads(const Problem& problem, const Expr& epilogue) {
  const Column column(problem);
  std::vector<Expr> loads = post_order(epilogue);
  std::erase_if(loads, [&](const Expr& load) {
    if (load.kind() != Expr::Kind::load) return true;
    const Operand& operand = problem.inputs[load.slot()];
    if (!operand.constant || (operand.dtype() != DType::f32 && operand.dtype() != DType::i32) ||
        column.count == 1 || product(operand.shape()) != column.count)
      return true;
    const plan::Access access = plan::access_of(load, operand);
    return access.valid != Expr::literal(true) || access.offset != Expr(column.index);
  });
  if (loads.size() > most_tables) loads.erase(loads.begin() + most_tables, loads.end());
  return loads;
}

Tensor pack_tables(const std::vector<Tensor>& tables, int64_t columns, int64_t width) {
  const int64_t groups = tables[0].size() / columns;
  Tensor packed(DType::u32, {groups, ceil_div(columns, width), std::ssize(tables), width});
  uint32_t* to = packed.values<uint32_t>().data();
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < columns; first += width) {
      for (const Tensor& table : tables) {
        std::memcpy(to, table.data() + 4 * (group * columns + first), 4 * std::min(width, columns - first));
        to += width;
      }
    }
  }
  return packed;
}

/// The text for one of the structs that carry loaded runs to `finish`.
struct Carrier {
  std::string members;
  std::string values;
  std::string aliases;

  Carrier(const std::vector<Fetch>& fetches, std::string_view parameter) {
    for (const Fetch& fetch : fetches) {
      members += fmt::format("{} {};\n", fetch.type, fetch.name);
      values += fetch.value + ",\n";
      aliases += fmt::format("const auto& {0} = {1}.{0};\n", fetch.name, parameter);
    }
  }
};

/// Gives the kernel its tables. Table k then goes by the name of result k + 1.
std::vector<Fetch> write_tables(KernelWriter& writer, const std::vector<Expr>& loads, const Dim& columns,
                                int width) {
  std::vector<Tensor> tables;
  std::vector<Fetch> fetches;
  for (const Expr& load : loads) {
    const Tensor& table = tables.emplace_back(writer.problem().inputs[load.slot()].constant.value());
    fetches.push_back({fmt::format("Run<{}, kLanes>", table.dtype()), fmt::format("result{}", tables.size()),
                       fmt::format("load_run<kLanes, 4 * kLanes>(reinterpret_cast<const {}*>(place) + {})",
                                   table.dtype(), fetches.size() * width)});
  }
  writer.constant("kTables", std::ssize(tables));
  if (tables.empty()) {
    writer.absent("tables", DType::u32);
  } else {
    writer.prepared("tables", DType::u32, [=] { return pack_tables(tables, columns.value(), width); });
  }
  return fetches;
}

/// The body of `Epilogue::head_start`.
std::string write_head_start(KernelWriter& writer, const HeadStart& start, const OutputSpace& space,
                             int width) {
  if (start.rows.empty()) return "return nullptr;\n";
  writer.prepared("head_starts", DType::i32, [rows = start.rows, columns = space.columns.value(), width] {
    return pack_tables(rows, columns, width);
  });
  const Dim choice =
      start.choice.at(space.position(Dim::index(1, space.batches), Dim::index(2, space.rows), 0));
  return fmt::format(
      "const int choice = {};\nreturn choice < 0 ? nullptr : args.head_starts + (panel * {} + choice) * "
      "{};\n",
      Emitter(writer, {.variables = {"batch", "row"}}).print(choice), start.rows.size(), width);
}

}  // namespace

OutputSpace OutputSpace::of_pixels(const Shape& output, int64_t groups) {
  Shape pixels = output;
  pixels.erase(pixels.begin() + 1);
  const Dim columns = output[1] / groups;
  return {groups, product(pixels), columns, [=](const Dim& group, const Dim& row, const Dim& column) {
            Indices at = unflatten(row, pixels);
            at.insert(at.begin() + 1, group * columns + column);
            return at;
          }};
}

OutputSpace OutputSpace::of_phases(const Shape& output, const Shape& phases) {
  Shape places = {output[0]};
  for (size_t j = 0; j < phases.size(); ++j) places.push_back(output[j + 2] / phases[j]);
  Shape filters = phases;
  filters.push_back(output[1]);
  return {1, product(places), product(filters), [=](const Dim& /*group*/, const Dim& row, const Dim& column) {
            Indices at = unflatten(row, places);
            const Indices filter = unflatten(column, filters);
            for (size_t j = 0; j < phases.size(); ++j) at[j + 1] = at[j + 1] * phases[j] + filter[j];
            at.insert(at.begin() + 1, filter.back());
            return at;
          }};
}

void write_epilogue(KernelWriter& writer, const Expr& epilogue, const OutputSpace& space, int lanes,
                    int panel_width) {
  const Expr narrow = with_narrow_integers(writer.problem(), epilogue);
  const HeadStart start = panel_width > 0 ? HeadStart::of(writer.problem(), narrow) : HeadStart{narrow};
  const std::string head_start = write_head_start(writer, start, space, panel_width);
  Expr body = start.rest;
  const std::vector<Expr> tables =
      panel_width > 0 ? table_loads(writer.problem(), body) : std::vector<Expr>();
  const Carrier columns(write_tables(writer, tables, space.columns, panel_width), "columns");
  body = rewrite(body, [&](const Expr& expr) {
    const auto table = std::ranges::find(tables, expr);
    return table == tables.end() ? expr
                                 : Expr::result(static_cast<int>(table - tables.begin()) + 1, expr.type());
  });

  const Dim first_column = Dim::index(3, ceil_div(space.columns, lanes)) * lanes;
  Emitter emitter(writer, {.variables = {"batch", "row", "run"},
                           .at = space.position(Dim::index(1, space.batches), Dim::index(2, space.rows),
                                                first_column + Lanes::lane(lanes)),
                           .count = lanes,
                           .in_range = min(lanes, space.columns - first_column)});
  const Computation computation = emitter.compute(body, "result{}[lane]");
  const Carrier operands(computation.fetches, "operands");

  writer.constant("kLanes", lanes);
  writer.type("Sum", name_of(sum_type(writer.problem())));
  writer.append(fmt::format(R"(struct Epilogue {{
struct Operands {{
{}}};
struct Columns {{
{}}};
static __forceinline__ const Sum* head_start(const Arguments& args, int batch, int row, int panel) {{
{}}}
static __forceinline__ Operands fetch(const Arguments& args, int batch, int row, int column) {{
const int run = u32(column) / kLanes;
return {{{}}};
}}
static __forceinline__ Columns look_up(const u32* place) {{
return {{{}}};
}}
static __forceinline__ void finish(const Arguments& args, int batch, int row, int column, const Operands& operands,
                                   const Sum (&result0)[kLanes], const Columns& columns{}) {{
const int run = u32(column) / kLanes;
{}{}{}}}
}};
)",
                            operands.members, columns.members, head_start, operands.values, columns.values,
                            panel_width > 0 ? "" : " = {}", operands.aliases, columns.aliases,
                            emitter.store(computation)));
}

EpilogueLoads EpilogueLoads::of(const Problem& problem, const Expr& epilogue) {
  const Expr body = HeadStart::of(problem, with_narrow_integers(problem, epilogue)).rest;
  const std::vector<Expr> tables = table_loads(problem, body);
  EpilogueLoads loads = {static_cast<int>(tables.size())};
  for (const Expr& expr : post_order(body)) {
    if (expr.kind() != Expr::Kind::load || std::ranges::count(tables, expr) > 0 ||
        offset_of_number(problem, expr))
      continue;
    // One value that serves every element takes one register in all.
    const double share = expr.index_mask() == 0 ? 1.0 / 32 : 1;
    loads.registers += share * static_cast<double>(size_of(problem.inputs[expr.slot()].dtype())) / 4;
  }
  return loads;
}

}  // namespace camshaft::cuda
