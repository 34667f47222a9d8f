#include "../common/attention_reference.h"

// Small integers, whose scores are exact in float32. The order of the keys then does not depend on rounding.
void inputs(omni::Case &c)
{
    SupplySequenceTables(c);
    const char *const names[] = {"query", "key", "weights"};
    for (const char *name : names) {
        for (double &value : c.input(name)) {
            value = c.random(9) - 4;
        }
    }
}

void reference(omni::Case &c)
{
    const Rows query(c, "query"), key(c, "key"), weights(c, "weights");
    const Rows indices(c, "indices", true), scores(c, "scores", true);
    const int64_t tokenCount = query.tensor.dim(1), headCount = weights.width, topK = indices.width;
    for (int64_t token = 0; token < query.tensor.dim(0) * tokenCount; ++token) {
        // An insertion sort, in which a key passes only lower scores.
        double *bestIndices = indices[token], *bestScores = scores[token];
        for (int64_t rank = 0; rank < topK; ++rank) {
            bestIndices[rank] = -1;
            bestScores[rank] = -INFINITY;
        }
        const VisibleKeys visibleKeys(c, token / tokenCount, token % tokenCount);
        for (int64_t position = 0; position < visibleKeys.count; ++position) {
            const double *keyRow = key[visibleKeys[position]];
            double score = 0;
            for (int64_t head = 0; head < headCount; ++head) {
                const double product = ComputeDotProduct(query[token * headCount + head], keyRow, query.width);
                score += weights[token][head] * fmax(product, 0);
            }
            for (int64_t rank = fmin(position, topK - 1); rank >= 0 && bestScores[rank] < score; --rank) {
                const bool isShifted = rank > 0 && bestScores[rank - 1] < score;
                bestIndices[rank] = isShifted ? bestIndices[rank - 1] : position;
                bestScores[rank] = isShifted ? bestScores[rank - 1] : score;
            }
        }
    }
}
