// Force-included instead of `system.h` in a source that has an `OpDef`. A large build precompiles it.
#include "op_def.h"
