// The version macros of CANN's packages. The emulator's headers have the interface of 9.3, whatever a cell's release.
#pragma once

#define ASC_DEVKIT_MAJOR 9
#define ASC_DEVKIT_MINOR 3
#define ASC_DEVKIT_PATCH 0
#define ASC_DEVKIT_VERSION_NUM 90300000
#define ASC_DEVKIT_VERSION_STR "9.3.0"
#define METADEF_MAJOR 9
#define METADEF_MINOR 3
#define METADEF_PATCH 0
#define METADEF_VERSION_NUM 90300000
#define METADEF_VERSION_STR "9.3.0"
#define OPBASE_MAJOR 9
#define OPBASE_MINOR 3
#define OPBASE_PATCH 0
#define OPBASE_VERSION_NUM 90300000
#define OPBASE_VERSION_STR "9.3.0"
