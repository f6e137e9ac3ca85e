// Convolution and matrix product by oneDNN, on dense tensors and constant weights.
#include <unordered_map>

#include "cpu/epilogue.h"
#include "cpu/memory.h"
#include "cpu/onednn/adapter.h"
#include "cpu/onednn/post_ops.h"
#include "cpu/tactics.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/product_of.h"
#include "plan/layout.h"

namespace camshaft::cpu {
namespace {

using dnnl::memory;
using Format = memory::format_tag;
constexpr auto f32 = memory::data_type::f32;

/// Reports oneDNN's failures as our own kind of error.
template <class Action>
auto reporting(const Action& action) {
  try {
    return action();
  } catch (const dnnl::error& error) {
    throw internal_error("oneDNN failed: {}", error.what());
  }
}

/// What the two primitives have in common, and how to describe either to oneDNN.
class LibraryProblem {
 public:
  LibraryProblem(const plan::Problem& problem, const ops::Product& product, int threads)
      : op_(problem.op),
        input_(problem.inputs[0].shape()),
        output_(problem.output.shape()),
        weights_(evaluate(problem.inputs[1].shape())),
        has_bias_(product.has_bias),
        epilogue_(split_epilogue(problem, product.epilogue)),
        threads_(threads) {
    if (conv() != nullptr && conv()->groups > 1) {
      weights_[0] /= conv()->groups;
      weights_.insert(weights_.begin(), conv()->groups);
    }
  }

  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] const SplitEpilogue& epilogue() const { return epilogue_; }
  [[nodiscard]] int column_axis() const { return ops::column_axis(op_, static_cast<int>(output_.size())); }
  [[nodiscard]] int64_t columns() const { return output_[column_axis()].value(); }
  [[nodiscard]] memory::desc model_weights() const {
    return {weights_, f32, evaluate(dense_strides(to_shape(weights_)))};
  }

  /// Throws `dnnl::error` if oneDNN has no implementation.
  [[nodiscard]] dnnl::primitive_desc describe(const Sizes& sizes) const {
    onednn::Tensors tensors = {
        activation(input_, sizes), {weights_, f32, Format::any}, {}, activation(output_, sizes)};
    if (has_bias_) {
      tensors.bias = conv() != nullptr ? memory::desc({columns()}, f32, Format::a)
                                       : memory::desc({1, columns()}, f32, Format::ab);
    }
    const dnnl::primitive_attr attributes = attributes_for(tensors.destination);
    const onednn::ThreadCount count(threads_);
    if (conv() == nullptr) return onednn::describe_matmul(tensors, attributes);

    onednn::Sliding sliding;
    for (const ops::WindowAxis& axis : conv()->window) {
      sliding.strides.push_back(axis.stride);
      sliding.gaps.push_back(axis.dilation - 1);
      sliding.before.push_back(axis.pad_before.evaluate(sizes));
      sliding.after.push_back(axis.pad_after.evaluate(sizes));
    }
    return onednn::describe_conv(tensors, sliding, attributes);
  }

 private:
  [[nodiscard]] const ops::Conv* conv() const { return op_.as<ops::Conv>(); }

  [[nodiscard]] memory::desc activation(const Shape& shape, const Sizes& sizes) const {
    if (conv() != nullptr)
      return {evaluate(shape, sizes), f32,
              std::array{Format::nwc, Format::nhwc, Format::ndhwc}.at(shape.size() - 3)};
    const int64_t rows = product(std::span(shape).first(shape.size() - 1)).evaluate(sizes);
    return {{rows, shape.back().evaluate(sizes)}, f32, Format::ab};
  }

  [[nodiscard]] dnnl::primitive_attr attributes_for(const memory::desc& destination) const {
    dnnl::post_ops post_ops;
    for (const PostOp& post_op : epilogue_.post_ops) {
      if (post_op.kind == PostOp::Kind::silu) {
        onednn::append_silu(post_ops);
      } else {
        post_ops.append_binary(dnnl::algorithm::binary_add, destination);
      }
    }
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(post_ops);
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    return attributes;
  }

  Op op_;
  Shape input_;
  Shape output_;
  memory::dims weights_;
  bool has_bias_;
  SplitEpilogue epilogue_;
  int threads_;
};

/// A constant in the layout that a primitive asked for.
struct LibraryConstant {
  std::shared_ptr<Block> block;
  memory view;

  static LibraryConstant of(const memory::desc& from, const void* elements, const memory::desc& to,
                            int threads) {
    const onednn::ThreadCount count(threads);
    const auto block = std::make_shared<Block>(to.get_size());
    memory source(from, onednn::engine(), const_cast<void*>(elements));  // NOLINT(*-const-cast): only read.
    memory view(to, onednn::engine(), block->data());
    dnnl::stream stream(onednn::engine());
    dnnl::reorder(source, view).execute(stream, source, view);
    stream.wait();
    return {block, view};
  }

  /// oneDNN may want another layout at other sizes.
  [[nodiscard]] LibraryConstant as(const memory::desc& wanted, int threads) const {
    return view.get_desc() == wanted ? *this : of(view.get_desc(), block->data(), wanted, threads);
  }
  [[nodiscard]] size_t bytes() const { return block ? block->bytes() : 0; }
};

struct LibraryOperands {
  LibraryConstant weights;
  LibraryConstant bias;
  std::optional<EpilogueProblem> rest;  // Of the epilogue, after the post-ops.
};

class LibraryLaunch {
 public:
  LibraryLaunch(const LibraryProblem& problem, const LibraryOperands& operands,
                const dnnl::primitive_desc& description, const Sizes& sizes)
      : threads_(problem.threads()),
        columns_(problem.columns()),
        rows_(static_cast<int64_t>(description.dst_desc().get_size() / sizeof(float)) / columns_),
        weights_(operands.weights.as(description.weights_desc(), threads_)),
        library_scratch_(description.scratchpad_desc().get_size()) {
    const onednn::ThreadCount count(threads_);
    primitive_ = dnnl::primitive(description);
    arguments_[DNNL_ARG_WEIGHTS] = weights_.view;
    if (operands.bias.block) arguments_[DNNL_ARG_BIAS] = operands.bias.view;
    destination_ = unbound(DNNL_ARG_DST, description.dst_desc());
    scratchpad_ = unbound(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
    inputs_.emplace_back(0, unbound(DNNL_ARG_SRC, description.src_desc()));
    int number = 0;
    for (const PostOp& post_op : problem.epilogue().post_ops) {
      const int argument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(number++) | DNNL_ARG_SRC_1;
      if (post_op.kind == PostOp::Kind::add)
        inputs_.emplace_back(post_op.slot, unbound(argument, description.dst_desc()));
    }
    if (operands.rest) rest_.emplace(*operands.rest, sizes, columns_, own_);
  }

  [[nodiscard]] size_t scratch_bytes() const { return std::max(library_scratch_, threads_ * own_.bytes()); }

  void operator()(const Call& call) {
    reporting([&] { multiply(call); });
    if (!rest_) return;
    share_out(threads_worth_waking(threads_, static_cast<double>(rows_ * columns_)), rows_,
              [&](Range rows, int thread) {
                const float* const sums = reinterpret_cast<const float*>(call.output) + rows.begin * columns_;
                Epilogue::Cursor(*rest_, call, call.scratch + thread * own_.bytes())
                    .finish(sums, columns_, rows, {0, columns_});
              });
  }

 private:
  memory unbound(int argument, const memory::desc& layout) {
    return arguments_[argument] = memory(layout, onednn::engine(), DNNL_MEMORY_NONE);
  }

  void multiply(const Call& call) {
    const onednn::ThreadCount count(threads_);
    for (const auto& [slot, view] : inputs_)
      view.set_data_handle(const_cast<std::byte*>(call.inputs[slot]));  // NOLINT(*-const-cast): only read.
    destination_.set_data_handle(call.output);
    scratchpad_.set_data_handle(call.scratch);
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

  int threads_;
  int64_t columns_;
  int64_t rows_;
  LibraryConstant weights_;
  size_t library_scratch_;
  dnnl::stream stream_{onednn::engine()};
  dnnl::primitive primitive_;
  std::unordered_map<int, memory> arguments_;
  std::vector<std::pair<int, memory>> inputs_;  // By slot.
  memory destination_;
  memory scratchpad_;
  ScratchPlan own_;  // For each thread, once oneDNN has finished.
  std::optional<Epilogue> rest_;
};

Kernel library_kernel(const plan::Problem& given, const LibraryProblem& problem,
                      const dnnl::primitive_desc& usual) {
  const plan::Problem aligned = with_aligned_constants(given);
  const auto pack = [&](int slot, const memory::desc& from, const memory::desc& to) {
    return LibraryConstant::of(from, aligned.inputs[slot].constant->converted(DType::f32).data(), to,
                               problem.threads());
  };
  LibraryOperands operands = {pack(1, problem.model_weights(), usual.weights_desc())};
  if (const memory::desc bias = usual.weights_desc(1); !bias.is_zero()) operands.bias = pack(2, bias, bias);
  if (problem.epilogue().rest.kind() != Expr::Kind::result)
    operands.rest.emplace(given, problem.epilogue().rest, problem.column_axis());

  const auto prepare = [=](const Sizes& sizes) {
    return reporting(
        [&] { return to_launch(LibraryLaunch(problem, operands, problem.describe(sizes), sizes)); });
  };
  return {prepare, operands.weights.bytes() + operands.bias.bytes() +
                       (operands.rest ? constant_bytes(operands.rest->map) : 0)};
}

std::optional<plan::Decline> library_refusal(const plan::Problem& problem, const ops::Product& product,
                                             std::span<const int> order) {
  const plan::Operand& input = problem.inputs[0];
  if (product.operands != DType::f32 || input.dtype() != DType::f32 || problem.output.dtype() != DType::f32)
    return plan::decline("needs f32 throughout");
  if (input.constant || !problem.inputs[1].constant || (product.has_bias && !problem.inputs[2].constant))
    return plan::decline("needs constant weights and bias");
  if (problem.op.is<ops::MatMul>() && problem.inputs[1].rank() != 2)
    return plan::decline("has a batch of weights");
  if (problem.op.is<ops::Conv>() && !is_static(std::span(input.shape()).subspan(1)))
    return plan::decline("would generate code for each new size of picture");
  // With AVX-512 it takes over a kilobyte, outside any budget, for each position in a row.
  constexpr int64_t longest_row = 2048;
  if (problem.op.is<ops::Conv>() && problem.at_usual(problem.output.shape().back()) > longest_row)
    return plan::decline("has rows of over {} positions", longest_row);
  if (!input.is_dense_in(order))
    return plan::decline("the input is not dense in the order [{}]", join(order, ","));
  if (!problem.output.is_dense_in(order))
    return plan::decline("the output is not dense in the order [{}]", join(order, ","));
  // Its generated code keeps some offsets in 32 bits.
  constexpr double most_floats = 1 << 29;
  for (const plan::Operand* operand : {&input, &problem.output}) {
    if (usual_count(problem, operand->shape()) >= most_floats)
      return plan::decline("has a tensor of 2 GiB or more");
  }
  if (usual_count(problem, problem.nest().extents()) == 0) return plan::decline("is empty");
  return std::nullopt;
}

/// Its batch-reduce kernels have a tighter inner loop than ours. But it prefetches nothing, is slow to add a
/// tensor, and leaves the rest of an epilogue to a second pass.
double library_cycles(const plan::Problem& problem, const LibraryProblem& library,
                      std::string_view implementation) {
  constexpr double cached_outputs = 512 << 10;
  const double per_vector = implementation.starts_with("br") ? 0.55 : 0.8;
  const double outputs = usual_count(problem, problem.output.shape());
  const auto& [post_ops, rest] = library.epilogue();
  const bool has_epilogue = !post_ops.empty() || rest.kind() != Expr::Kind::result;
  const double per_output =
      (has_epilogue && outputs > cached_outputs ? 0.5 : 0) +
      2 * static_cast<double>(std::ranges::count(post_ops, PostOp::Kind::add, &PostOp::kind));
  return usual_vectors(problem) * per_vector + outputs * per_output +
         usual_count(problem, problem.inputs[1].shape()) * 1.7 * cycles_to_fetch_weight;
}

}  // namespace

Offers offer_onednn(const plan::Problem& problem, const Target& target) {
  const ops::Product* const product = ops::product_of(problem.op);
  if (product == nullptr) return {};
  const auto* const conv = problem.op.as<ops::Conv>();
  const int rank = problem.output.rank();
  if (std::optional<plan::Decline> refusal = library_refusal(
          problem, *product, conv != nullptr ? plan::channels_last(rank) : identity_permutation(rank)))
    return *refusal;
  if (std::optional<plan::Decline> refusal = decline_unusual_product(problem.op)) return *refusal;

  const LibraryProblem library(problem, *product, target.threads);
  dnnl::primitive_desc usual;
  try {
    usual = library.describe(problem.usual);
  } catch (const dnnl::error& error) {
    return plan::decline("{}", error.what());
  }
  const std::string implementation = usual.impl_info_str();
  if (implementation.starts_with("ref")) return plan::decline("has only its slow reference code for this");
  // In version 2.6, this one adds the wrong elements once the batch is larger than one.
  if (implementation.find("gemm:jit") != std::string::npos &&
      std::ranges::count(library.epilogue().post_ops, PostOp::Kind::add, &PostOp::kind) > 0)
    return plan::decline("{} cannot be trusted to add a tensor", implementation);

  Offers offers;
  offers.add(implementation, microseconds(library_cycles(problem, library, implementation)),
             [=, &problem] { return reporting([&] { return library_kernel(problem, library, usual); }); });
  return offers;
}

}  // namespace camshaft::cpu
