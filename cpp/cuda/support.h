// Whether a GPU and its driver can run this build's kernels.
#pragma once

namespace ortboost::cuda {

// Throws, with the reason, unless they can. `driver` is the newest CUDA that the driver knows, as
// in 13000 for 13.0, and `capability` is the card's compute capability, as in 75 for 7.5.
void RequireSupport(int driver, int capability);

}  // namespace ortboost::cuda
