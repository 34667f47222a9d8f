add_ops_compile_options(OP_NAME Halve OPTIONS -DMAX_LENGTH=1024)
add_modules_sources(OPTYPE halve ACLNNTYPE aclnn)
