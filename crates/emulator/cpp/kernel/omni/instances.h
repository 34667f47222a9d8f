// Instantiates a template entry for each combination of arguments that `ASCENDC_TPL_SEL` lists.
#pragma once

#include <utility>

#include "../ascendc/host_api/tiling/template_argument.h"
#include "tiling.h"

namespace _omni::keys {

constexpr Parameters DECLARED = *GetPublishedTable(Tag<0>());
constexpr std::initializer_list<Parameters> SELECTED = *GetPublishedTable(Tag<1>());

struct TemplateArguments {
    uint64_t values[64] = {};
    // `KERNEL_TYPE_AICORE` stands for none.
    KernelMetaType taskType = KERNEL_TYPE_AICORE;
};

constexpr size_t CountCombinations(Parameters selection) {
    size_t count = 1;
    for (const Parameter& parameter : selection) count *= parameter.CountValues();
    return count;
}

constexpr size_t CountInstances() {
    size_t count = 0;
    for (Parameters selection : SELECTED) count += CountCombinations(selection);
    return count;
}

constexpr TemplateArguments GetInstanceArguments(size_t instance) {
    const Parameters* selection = SELECTED.begin();
    for (; instance >= CountCombinations(*selection); selection++) instance -= CountCombinations(*selection);
    TemplateArguments arguments;
    for (const Parameter& parameter : *selection) {
        int64_t value = parameter.GetValue(instance % parameter.CountValues());
        instance /= parameter.CountValues();
        if (parameter.kind == ParameterKind::TaskType || parameter.kind == ParameterKind::SharedTaskType) {
            arguments.taskType = static_cast<KernelMetaType>(value < ASCENDC_TPL_MIX_AIV_1_0 ? value : value - 2);
        }
        for (size_t index = 0; index < DECLARED.size(); index++) {
            if (__builtin_strcmp(DECLARED.begin()[index].name, parameter.name) == 0) arguments.values[index] = value;
        }
    }
    return arguments;
}

template <uint64_t Code, class First, class... Rest>
constexpr auto FindTypeByCode() {
    if constexpr (ELEMENT<First> == Code) return First();
    else return FindTypeByCode<Code, Rest...>();
}

template <uint64_t Code>
using TypeOf = decltype(FindTypeByCode<Code, float, half, bfloat16_t, int8_t, uint8_t, int16_t, uint16_t, int32_t,
                        uint32_t, int64_t, uint64_t, double, bool, int4b_t, hifloat8_t, fp8_e5m2_t, fp8_e4m3fn_t>());

constexpr bool IsType(size_t index) { return DECLARED.begin()[index].kind == ParameterKind::Type; }

// How many parameters at the start are of one sort: all types, or all values.
constexpr size_t CountLeadingParameters() {
    size_t count = 1;
    while (count < DECLARED.size() && IsType(count) == IsType(0)) count++;
    return count;
}

template <size_t Index>
struct Instance {
    static constexpr TemplateArguments ARGUMENTS = GetInstanceArguments(Index);
    static constexpr uint64_t KEY = EncodeKey(DECLARED, ARGUMENTS.values, DECLARED.size());
    static constexpr size_t LEADING_COUNT = CountLeadingParameters();
    static_assert(KEY != INVALID_TILING_KEY, "ASCENDC_TPL_SEL has a value that ASCENDC_TPL_ARGS_DECL lacks");

    template <size_t... First, size_t... Rest>
    static constexpr auto GetEntry(std::index_sequence<First...>, std::index_sequence<Rest...>) {
        static_assert(((IsType(LEADING_COUNT + Rest) != IsType(0)) && ...),
                      "an entry whose template parameters alternate between types and values is not emulated");
        if constexpr (IsType(Index * 0)) {
            return &::OMNI_ENTRY<TypeOf<ARGUMENTS.values[First]>..., ARGUMENTS.values[LEADING_COUNT + Rest]...>;
        } else {
            return &::OMNI_ENTRY<ARGUMENTS.values[First]..., TypeOf<ARGUMENTS.values[LEADING_COUNT + Rest]>...>;
        }
    }

    static constexpr auto GetEntry() {
        static_assert(OMNI_REGISTER_ATTRIBUTE(TilingKey, KEY, 0));
        if constexpr (ARGUMENTS.taskType != KERNEL_TYPE_AICORE) static_assert(OMNI_REGISTER_ATTRIBUTE(TaskType, KEY,
            ARGUMENTS.taskType));
        return GetEntry(std::make_index_sequence<LEADING_COUNT>(),
                        std::make_index_sequence<DECLARED.size() - LEADING_COUNT>());
    }
};

template <size_t... Index>
auto FindEntry(uint64_t key, std::index_sequence<Index...>) {
    auto entry = Instance<0>::GetEntry();
    ((entry = Instance<Index>::KEY == key ? Instance<Index>::GetEntry() : entry), ...);
    return entry;
}

inline auto FindEntry(uint64_t key) { return FindEntry(key, std::make_index_sequence<CountInstances()>()); }

}  // namespace _omni::keys
