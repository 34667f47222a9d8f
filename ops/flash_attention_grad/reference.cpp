#include "../common/attention_reference.h"

void inputs(omni::Case &c)
{
    SupplySequenceTables(c);
    ComputeAttention(c, Rows(c, "attention"), c.input("lse"));
}

void reference(omni::Case &c)
{
    const Rows gradAttention(c, "grad_attention"), attention(c, "attention");
    const Rows query(c, "query"), queryRope(c, "query_rope");
    const Rows gradQuery(c, "grad_query", true), gradQueryRope(c, "grad_query_rope", true);
    // Those of the sequences, then those of the sinks.
    const Rows keys[] = {{c, "key"}, {c, "sink_key"}}, gradKeys[] = {{c, "grad_key", true}, {c, "grad_sink_key", true}};
    const Rows ropes[] = {{c, "key_rope"}, {c, "sink_key_rope"}};
    const Rows gradRopes[] = {{c, "grad_key_rope", true}, {c, "grad_sink_key_rope", true}};
    const Rows values[] = {{c, "value"}, {c, "sink_value"}};
    const Rows gradValues[] = {{c, "grad_value", true}, {c, "grad_sink_value", true}};
    const omni::Tensor lse = c.input("lse");
    const double scale = c.attr("scale");
    ForEachScore(c, [&](int64_t row, bool isSink, int64_t keyRow, double score) {
        const double weight = exp(score - lse[row]);
        const double gradWeight = ComputeDotProduct(gradAttention[row], values[isSink][keyRow], attention.width);
        const double delta = ComputeDotProduct(gradAttention[row], attention[row], attention.width);
        const double gradProduct = scale * weight * (gradWeight - delta);
        AddScaled(gradValues[isSink][keyRow], weight, gradAttention[row], attention.width);
        AddScaled(gradQuery[row], gradProduct, keys[isSink][keyRow], query.width);
        AddScaled(gradKeys[isSink][keyRow], gradProduct, query[row], query.width);
        AddScaled(gradQueryRope[row], gradProduct, ropes[isSink][keyRow], queryRope.width);
        AddScaled(gradRopes[isSink][keyRow], gradProduct, queryRope[row], queryRope.width);
    });
}
