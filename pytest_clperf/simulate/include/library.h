// OpenCL C's built-in functions for the PTX back end. library.py picks those that a program names.
//
// CLPERF_WARP        32 or 64: the size of a sub-group
// CLPERF_AMD         adds AMD's own functions
// CLPERF_EXACT_SQRT  -cl-fp32-correctly-rounded-divide-sqrt
// CLPERF_FOR_PTXAS   only for counting registers: an image is read or written by one instruction
#include "constants.h"
#include "overloads.h"
#include "types.h"

#include "work_items.h"
#include "integer.h"
#include "relational.h"
#include "convert.h"
#include "math.h"
#include "geometric.h"
#include "memory.h"
#include "atomics.h"
#include "groups.h"
#include "images.h"
#ifdef CLPERF_AMD
#include "amd.h"
#endif
