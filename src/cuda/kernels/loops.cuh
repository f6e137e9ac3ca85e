// Any nest: a map, a reduction or a normalisation. A team of threads takes one item, which is one position
// (or `kLanes` neighbouring ones) along the axes that are not reduced.
//
// The launcher generates `compute`, which runs the statistics and stores the results.

extern "C" __global__ void __launch_bounds__(kThreads) loops(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  const Index item = Index(Workers::block()) * Workers::kPerBlock + Workers::number();
  wait_for_earlier_kernels();
  // A team with no item still has to meet the others at the block's barriers.
  compute(args, item, item < args.items);
}
