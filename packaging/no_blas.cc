// Takes the place of ggml's BLAS back end in an installed Cairn. libggml will not load without a
// library of that name, and the real one needs MKL. Cairn never computes with it.

#include <ggml-blas.h>

// ggml's registry passes over a back end that gives it nothing.
ggml_backend_reg_t ggml_backend_blas_reg() {
  return nullptr;
}
