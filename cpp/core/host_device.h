#pragma once

// Marks formulas and index arithmetic that a GPU kernel can share with the CPU's.
#ifdef __CUDACC__
#define ORTBOOST_HOST_DEVICE __host__ __device__
#else
#define ORTBOOST_HOST_DEVICE
#endif
