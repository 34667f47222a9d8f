// `opbase_export.h`. An emulated library exports none of these symbols.
#pragma once

#define OPBASE_API
