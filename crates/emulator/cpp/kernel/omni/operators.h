// `dst = a + b` and the like, which work on the whole of `dst`.
#pragma once

#include "select.h"

namespace _omni {

// An operator takes no default argument, so the conversion of its right operand notes the line.
struct RightOperand {
    Operand operand;
    Site site;

    template <class T>
    RightOperand(const AscendC::LocalTensor<T>& tensor, OMNI_SITE) : operand(tensor), site(site) {}
};

// An operator returns its call before the call is issued, so its parameters need static storage.
template <AscendC::CMPMODE Mode>
inline constexpr CompareParameters COMPARISON{Mode};

}  // namespace _omni

namespace AscendC {

#define OMNI_OPERATOR(symbol, opcode, parameters, count)                                               \
    template <class T>                                                                                 \
    inline _omni::Call operator symbol(const LocalTensor<T>& left, const _omni::RightOperand& right) { \
        return {_omni::Opcode::opcode, right.site, count, {{}, left, right.operand}, parameters};      \
    }
#define OMNI_ARITHMETIC(symbol, opcode) OMNI_OPERATOR(symbol, opcode, {}, {})
#define OMNI_COMPARISON(symbol, mode) \
    OMNI_OPERATOR(symbol, Compare, _omni::COMPARISON<CMPMODE::mode>, _omni::MakeCountExtent(left.GetSize()))
OMNI_ARITHMETIC(+, Add) OMNI_ARITHMETIC(-, Sub) OMNI_ARITHMETIC(*, Mul) OMNI_ARITHMETIC(/, Div)
OMNI_ARITHMETIC(&, And) OMNI_ARITHMETIC(|, Or)
OMNI_COMPARISON(<, LT) OMNI_COMPARISON(>, GT) OMNI_COMPARISON(==, EQ)
OMNI_COMPARISON(<=, LE) OMNI_COMPARISON(>=, GE) OMNI_COMPARISON(!=, NE)
#undef OMNI_COMPARISON
#undef OMNI_ARITHMETIC
#undef OMNI_OPERATOR

}  // namespace AscendC
