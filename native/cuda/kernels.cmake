# Writes one source file that includes every kernel. Parsing the headers takes longer than compiling most of them.
function(rl_join_kernels path)
  file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/native/cuda/ops/*.cu)
  list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" includes ${kernels})
  file(CONFIGURE OUTPUT ${path} CONTENT "${includes}")
endfunction()
