// Lists every tile with its cost, and then finds the first tile of each part by a search.
#include <algorithm>
#include <vector>

#include "omni_reference.h"

void inputs(omni::Case &c)
{
    for (double &length : c.input("query_lengths")) {
        length = c.random(static_cast<int64_t>(c.attr("query_capacity")) + 1);
    }
}

void reference(omni::Case &c)
{
    const omni::Tensor queryLengths = c.input("query_lengths"), keyLengths = c.input("key_lengths");
    const omni::Tensor split = c.output("work_split");
    const int64_t kvHeadCount = c.attr("num_kv_heads"), groupSize = c.attr("num_heads") / kvHeadCount;
    const int64_t headRowCount = c.attr("query_capacity") * groupSize, partCount = c.attr("parts");

    std::vector<double> firstRows, midpoints;
    double totalCost = 0;
    for (int64_t head = 0; head < queryLengths.size() * kvHeadCount; ++head) {
        const double queryLength = queryLengths[head / kvHeadCount], keyLength = keyLengths[head / kvHeadCount];
        for (int64_t row = 0; row < headRowCount; row += 128) {
            const double lastToken = std::min<double>((row + 127) / groupSize, queryLength - 1);
            const double keyCount = c.attr("causal") ? keyLength - (queryLength - 1 - lastToken) : keyLength;
            const bool isPadding = row / groupSize >= queryLength;
            const double cost = isPadding ? 1 : 64 + c.attr("sinks") + std::max(keyCount, 0.0);
            firstRows.push_back(head * headRowCount + row);
            midpoints.push_back(totalCost + cost / 2);
            totalCost += cost;
        }
    }
    firstRows.push_back(queryLengths.size() * kvHeadCount * headRowCount);
    for (int64_t part = 0; part < partCount; ++part) {
        const auto isEarlier = [&](double midpoint) { return midpoint / totalCost * partCount < part; };
        split[part] =
            firstRows[std::partition_point(midpoints.begin(), midpoints.end(), isEarlier) - midpoints.begin()];
    }
    split[partCount] = firstRows.back();
}
