#include "omni_reference.h"

namespace {
// One sequence of a tensor, in any layout.
struct Sequence {
    omni::Tensor tensor;
    bool headsFirst;
    int64_t headCount, tokenCapacity, width, start;

    double &operator()(int64_t token, int64_t head, int64_t i) const
    {
        return tensor[(start * headCount + (headsFirst ? head * tokenCapacity + token : token * headCount + head)) *
                          width +
                      i];
    }
};

int64_t getTokenStart(const omni::Case &c, const char *lengths, int64_t b)
{
    return b == 0 ? 0 : getTokenStart(c, lengths, b - 1) + c.input(lengths)[b - 1];
}

// Sequence `b`, which in a list of several tensors is the whole of tensor `b`.
Sequence getSequence(const omni::Case &c, const char *name, bool isKey, int64_t b)
{
    const bool isPerSequence = c.length(name) > 1, isOutput = strcmp(name, "attention") == 0;
    const omni::Tensor tensor = isOutput ? c.output(name) : c.input(name, isPerSequence ? b : 0);
    const int64_t headCount = c.attr(isKey ? "num_kv_heads" : "num_heads");
    const int64_t width = c.is("layout", "BSH") ? tensor.dim(-1) / headCount : tensor.dim(-1);
    const char *lengths = isKey ? "key_lengths" : "query_lengths";
    if (c.is("layout", "TND")) {
        return {
            tensor, false, headCount, static_cast<int64_t>(c.input(lengths)[b]), width, getTokenStart(c, lengths, b)};
    }
    const bool headsFirst = c.is("layout", "BNSD");
    const int64_t tokenCapacity = tensor.dim(headsFirst ? 2 : 1);
    return {tensor, headsFirst, headCount, tokenCapacity, width, isPerSequence ? 0 : b * tokenCapacity};
}

double computeDotProduct(const Sequence &q, const Sequence &k, int64_t token, int64_t key, int64_t head)
{
    double sum = 0;
    for (int64_t i = 0; i < q.width; ++i) {
        sum += q(token, head, i) * k(key, head / (q.headCount / k.headCount), i);
    }
    return sum;
}

// Adds one query's attention to the output, and returns its log-sum-exp.
double computeAttention(const omni::Case &c, int64_t b, int64_t token, int64_t head)
{
    const Sequence q = getSequence(c, "query", false, b), out = getSequence(c, "attention", false, b);
    const Sequence k = getSequence(c, "key", true, b), v = getSequence(c, "value", true, b);
    const int64_t queryCount = c.has("query_lengths") ? c.input("query_lengths")[b] : q.tokenCapacity;
    const int64_t keyCount = c.has("key_lengths") ? c.input("key_lengths")[b] : k.tokenCapacity;
    const int64_t lastKey = c.attr("causal") ? keyCount - queryCount + token : keyCount - 1;
    const int64_t window = c.attr("window"), sinkTokenCount = c.attr("sink_tokens");
    // Weights are relative to the largest score so far, since the exponential of a score can underflow.
    double sum = 0, maxScore = -INFINITY;
    for (int64_t key = 0; key <= lastKey && token < queryCount; ++key) {
        if (key >= sinkTokenCount && window > 0 && key <= lastKey - window) {
            continue;
        }
        double score = computeDotProduct(q, k, token, key, head);
        if (c.has("query_rope")) {
            score += computeDotProduct(getSequence(c, "query_rope", false, b), getSequence(c, "key_rope", true, b),
                                       token, key, head);
        }
        score *= c.attr("scale");
        const double decay = exp(fmin(maxScore - score, 0));
        maxScore = fmax(maxScore, score);
        const double weight = exp(score - maxScore);
        sum = sum * decay + weight;
        for (int64_t i = 0; i < q.width; ++i) {
            out(token, head, i) = out(token, head, i) * decay + weight * v(key, head / (q.headCount / k.headCount), i);
        }
    }
    for (int64_t i = 0; i < q.width && sum > 0; ++i) {
        out(token, head, i) /= sum;
    }
    return maxScore + log(sum);
}
} // namespace

void reference(omni::Case &c)
{
    const bool isPacked = c.is("layout", "TND");
    for (int64_t b = 0; b < (isPacked ? c.input("query_lengths").size() : c.input("query").dim(0)); ++b) {
        const Sequence q = getSequence(c, "query", false, b);
        for (int64_t token = 0; token < q.tokenCapacity; ++token) {
            for (int64_t head = 0; head < q.headCount; ++head) {
                const double lse = computeAttention(c, b, token, head);
                if (c.has("lse")) {
                    (isPacked ? c.output("lse")(q.start + token, head) : c.output("lse")(b, head, token)) = lse;
                }
            }
        }
    }
}
