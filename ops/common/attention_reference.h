// What the references of the attention operators and of the indexer have in common.
#ifndef OMNI_ATTENTION_REFERENCE_H
#define OMNI_ATTENTION_REFERENCE_H

#include "omni_reference.h"

inline int64_t GetQueryLength(const omni::Case &c, int64_t sequence)
{
    return c.has("query_lengths") ? c.input("query_lengths")[sequence] : c.input("query").dim(1);
}

inline int64_t GetKeyCapacity(const omni::Case &c)
{
    return c.input("key").dim(1) * (c.has("block_table") ? c.input("block_table").dim(1) : 1);
}

inline int64_t GetKeyLength(const omni::Case &c, int64_t sequence)
{
    return c.has("key_lengths") ? c.input("key_lengths")[sequence] : GetKeyCapacity(c);
}

// The first sequence has the greatest lengths, and the others random ones. An unused page has the number -1.
inline void SupplySequenceTables(omni::Case &c)
{
    for (int64_t sequence = 0; sequence < c.input("query").dim(0); ++sequence) {
        const auto supplyLength = [&](const char *name, int64_t capacity) {
            if (c.has(name)) {
                c.input(name)[sequence] = sequence == 0 ? capacity : c.random(capacity + 1);
            }
        };
        supplyLength("query_lengths", c.input("query").dim(1));
        supplyLength("key_lengths", GetKeyCapacity(c));
        if (c.has("block_table")) {
            const omni::Tensor table = c.input("block_table"), key = c.input("key");
            const int64_t keyLength = GetKeyLength(c, sequence);
            for (int64_t page = 0; page < table.dim(1); ++page) {
                table(sequence, page) = page * key.dim(1) < keyLength ? c.random(key.dim(0)) : -1;
            }
        }
    }
}

// The keys that one query token sees, other than sinks, as indices into the first two dimensions of `key`.
class VisibleKeys {
public:
    VisibleKeys(const omni::Case &c, int64_t sequence, int64_t token)
        : sequence_(sequence), pageLength_(c.input("key").dim(1))
    {
        const int64_t queryLength = GetQueryLength(c, sequence);
        isPadding = token >= queryLength;
        count = isPadding ? 0 : GetKeyLength(c, sequence);
        if (c.has("key_indices")) {
            const omni::Tensor indices = c.input("key_indices");
            indices_ = &indices(sequence, token, 0);
            for (count = 0; !isPadding && count < indices.dim(2) && indices_[count] >= 0; ++count) {
            }
        } else if (!isPadding && c.attr("causal")) {
            count = fmax(0, count - queryLength + token + 1);
        }
        pages_ = c.has("block_table") ? &c.input("block_table")(sequence, 0) : nullptr;
    }

    int64_t operator[](int64_t index) const
    {
        const int64_t position = indices_ ? indices_[index] : index;
        const int64_t page = pages_ ? pages_[position / pageLength_] : sequence_;
        return page * pageLength_ + position % pageLength_;
    }

    int64_t count;
    bool isPadding;

private:
    int64_t sequence_, pageLength_;
    const double *indices_ = nullptr, *pages_ = nullptr;
};

// A tensor as rows of its last dimension. An absent tensor has rows of no elements.
struct Rows {
    omni::Tensor tensor{};
    int64_t width = 0;

    Rows(const omni::Case &c, const char *name, bool isOutput = false)
    {
        if (c.has(name)) {
            tensor = isOutput ? c.output(name) : c.input(name);
            width = tensor.dim(-1);
        }
    }

    double *operator[](int64_t row) const { return width == 0 ? nullptr : &tensor[row * width]; }
};

inline double ComputeDotProduct(const double *left, const double *right, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) {
        sum += left[i] * right[i];
    }
    return sum;
}

inline void AddScaled(double *sums, double factor, const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; ++i) {
        sums[i] += factor * values[i];
    }
}

// Calls visit(row of query, whether the key is a sink, row of key, score) for each key that each query row sees.
template <typename Visitor>
void ForEachScore(const omni::Case &c, Visitor visit)
{
    const Rows query(c, "query"), queryRope(c, "query_rope");
    const Rows keys[] = {{c, "key"}, {c, "sink_key"}}, ropes[] = {{c, "key_rope"}, {c, "sink_key_rope"}};
    const int64_t tokenCount = query.tensor.dim(1), headCount = query.tensor.dim(2);
    const int64_t kvHeadCount = keys[0].tensor.dim(2), sinkCount = c.has("sink_key") ? keys[1].tensor.dim(0) : 0;
    const double scale = c.attr("scale");
    for (int64_t token = 0; token < query.tensor.dim(0) * tokenCount; ++token) {
        const VisibleKeys visibleKeys(c, token / tokenCount, token % tokenCount);
        for (int64_t index = -sinkCount; index < visibleKeys.count && !visibleKeys.isPadding; ++index) {
            const bool isSink = index < 0;
            const int64_t firstKeyRow = (isSink ? index + sinkCount : visibleKeys[index]) * kvHeadCount;
            for (int64_t head = 0; head < headCount; ++head) {
                const int64_t row = token * headCount + head, keyRow = firstKeyRow + head / (headCount / kvHeadCount);
                const double product = ComputeDotProduct(query[row], keys[isSink][keyRow], query.width) +
                                       ComputeDotProduct(queryRope[row], ropes[isSink][keyRow], queryRope.width);
                visit(row, isSink, keyRow, scale * product);
            }
        }
    }
}

// `attention` must start as zeros.
inline void ComputeAttention(const omni::Case &c, const Rows &attention, const omni::Tensor &lse)
{
    const Rows values[] = {{c, "value"}, {c, "sink_value"}};
    for (double &value : lse) {
        value = -INFINITY;
    }
    ForEachScore(c, [&](int64_t row, bool, int64_t, double score) {
        lse[row] = fmax(lse[row], score) + log1p(exp(-fabs(lse[row] - score)));
    });
    ForEachScore(c, [&](int64_t row, bool isSink, int64_t keyRow, double score) {
        AddScaled(attention[row], exp(score - lse[row]), values[isSink][keyRow], attention.width);
    });
}

#endif
