// libregister.so.
#include "register/op_def_registry.h"

namespace ops {
OpDef (*definitions[16])();

IniLines &IniLines::SetKey(const char *key, Names values) {
    char *end = text + strlen(text);
    end += sprintf(end, "%s%s", group, key);
    char separator = '=';
    for (ge::Name value : values) {
        end += sprintf(end, "%c%s", separator, value);
        separator = ',';
    }
    strcpy(end, "\n");
    return *this;
}

OpAICoreDef &OpAICoreDef::AddConfig(const char *soc, const OpAICoreConfig &config) {
    socs[count] = soc;
    configs[count++] = config;
    return *this;
}

OpParamDef &OpDef::AddTensor(const char *direction, int index, const char *name) {
    OpParamDef &tensor = tensors[input_count + output_count - 1];
    snprintf(tensor.group, sizeof tensor.group, "%s%d.", direction, index);
    tensor.SetKey("name", {name}).SetKey("shape", {"all"});
    return tensor;
}

int RegisterDefinition(OpDef (*create_definition)()) {
    static int count = 0;
    definitions[count] = create_definition;
    return count++;
}

int RegisterFunctions(const char *description, const OpDef &) { return puts(description); }
}  // namespace ops
