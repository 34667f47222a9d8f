// CANN's interface for hand-written aclnn functions. It is force-included in their sources.
#pragma once

#include "executor.h"
#include "log.h"
#include "platform.h"
#include "utilities.h"
