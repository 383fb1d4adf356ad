/* Keeps the C++ library's and abseil's inline functions out of the host's symbol lookups. */
{
  global: weft_*;
  local: *;
};
