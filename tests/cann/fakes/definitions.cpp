// Loads a definition library as `op_build` does, and prints `<type> <soc> <line>` for each line of each ini.
#include <dlfcn.h>

#include "register/op_def_registry.h"

namespace ops {
extern OpDef (*definitions[16])();
}

static void PrintIniLines(const char *type, const char *soc, const char *lines) {
    for (const char *end; (end = strchr(lines, '\n')) != nullptr; lines = end + 1) {
        printf("%s %s %.*s\n", type, soc, static_cast<int>(end - lines), lines);
    }
}

int main(int, char **argv) {
    if (dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) == nullptr) {
        fprintf(stderr, "[ERROR] dlopen error: %s\n", dlerror());
        return 1;
    }
    for (auto *create_definition = ops::definitions; *create_definition != nullptr; create_definition++) {
        const ops::OpDef op = (*create_definition)();
        for (int soc = 0; soc < op.core.count; soc++) {
            for (const ops::OpParamDef &tensor : op.tensors) PrintIniLines(op.type, op.core.socs[soc], tensor.text);
            PrintIniLines(op.type, op.core.socs[soc], op.core.configs[soc].text);
        }
    }
    return 0;
}
