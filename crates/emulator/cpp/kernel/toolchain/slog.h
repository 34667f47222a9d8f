// Kernels include the host's log header through files that they share with tiling code, and use nothing of it.
#pragma once
