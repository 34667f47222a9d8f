namespace {
constexpr int64_t UNKNOWN_SIZE = -1;

inline int64_t ApplyOperator(int64_t left, char operation, int64_t right)
{
    if (left < 0 || right < 0) {
        return UNKNOWN_SIZE;
    }
    switch (operation) {
        case '+': return left + right;
        case '-': return left >= right ? left - right : UNKNOWN_SIZE;
        case '*': return left * right;
        default: return right != 0 ? left / right : UNKNOWN_SIZE;
    }
}

// For preconditions, whose operands may be negative. A division by zero clears `isDefined`.
inline int64_t Divide(int64_t left, char operation, int64_t right, bool &isDefined)
{
    isDefined = isDefined && right != 0;
    return right == 0 ? 0 : operation == '/' ? left / right : left % right;
}

inline int64_t CountElements(const Dims &group)
{
    int64_t elementCount = 1;
    for (size_t axis = 0; axis < group.GetDimNum(); ++axis) {
        elementCount = ApplyOperator(elementCount, '*', group.GetDim(axis));
    }
    return elementCount;
}

inline Dims MakeOnes(const Dims &group)
{
    Dims ones;
    for (size_t axis = 0; axis < group.GetDimNum(); ++axis) {
        ones.AppendDim(1);
    }
    return ones;
}
}  // namespace
