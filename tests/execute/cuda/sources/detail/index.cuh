#pragma once
#include <cmath>
#include <cstdint>

using index_t = std::int64_t;

__device__ inline index_t at(index_t row, index_t column, index_t width) {
  return row * width + std::abs(column);
}
