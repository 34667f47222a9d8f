// Linked into an aclnn library that has hand-written functions. One translation unit parses the headers once.

#include "builtins.cpp"
#include "executor.cpp"
#include "launches.cpp"
#include "utilities.cpp"
