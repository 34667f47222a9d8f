// The standard names that some of CANN's headers put in the global namespace, on which their users rely.
#pragma once

#include "system.h"

using std::make_shared;
using std::map;
using std::pair;
using std::string;
using std::to_string;
using std::unique_ptr;
using std::vector;
