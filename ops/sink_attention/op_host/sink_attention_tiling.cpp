// Checks the shapes against the layout, and reads the sequence lengths, which the kernel gets with its tiling data.
#include "sink_attention_tiling.h"

#include <string>

#include "tiling_tools.h"

namespace optiling {
namespace {
enum Input : size_t { QUERY, KEY, VALUE, QUERY_LENGTHS, KEY_LENGTHS, QUERY_ROPE, KEY_ROPE };
enum Attribute : size_t { NUM_HEADS, NUM_KV_HEADS, SCALE, LAYOUT, SINK_TOKENS, WINDOW, CAUSAL };

// The length of the tiling data's arrays.
constexpr int64_t MAX_SEQUENCES = 128;
constexpr int64_t MAX_WIDTH = 512;
constexpr int64_t MAX_HEADS = 4096;
constexpr int64_t MAX_TOKENS = INT32_MAX;

// A tensor's sizes, whatever its layout. A packed tensor is one batch of all its tokens.
struct TensorDims {
    int64_t batch, tokenCount, width;

    bool IsValid() const { return width >= 1 && width <= MAX_WIDTH && tokenCount <= MAX_TOKENS; }
};

// The width is 0 if the shape does not match `layout` and `headCount`.
TensorDims GetTensorDims(const gert::StorageShape *storage, const std::string &layout, int64_t headCount)
{
    const TensorDims invalidDims{0, 0, 0};
    if (storage == nullptr || storage->GetStorageShape().GetDimNum() != layout.size()) {
        return invalidDims;
    }
    const auto getDim = [&](char axis) { return storage->GetStorageShape().GetDim(layout.find(axis)); };
    if (layout == "BSH") {
        return getDim('H') % headCount == 0 ? TensorDims{getDim('B'), getDim('S'), getDim('H') / headCount}
                                            : invalidDims;
    }
    if (getDim('N') != headCount) {
        return invalidDims;
    }
    return layout == "TND" ? TensorDims{1, getDim('T'), getDim('D')}
                           : TensorDims{getDim('B'), getDim('S'), getDim('D')};
}

// Each step returns null on success, or an error message.
class Tiler {
public:
    explicit Tiler(gert::TilingContext *context) : context_(context) {}

    ge::graphStatus Run()
    {
        for (const auto step : {&Tiler::ReadAttributes, &Tiler::ReadQuery, &Tiler::ReadKeys, &Tiler::ReadLengths,
                                &Tiler::ReadRope, &Tiler::ReadOutputs}) {
            if (const char *error = (this->*step)()) {
                return omni::ReportError(context_, error);
            }
        }
        tiling_.set_keyCapacity(keyCapacity_);
        tiling_.set_queryLength(queryLength_);
        tiling_.set_keyLength(keyLength_);
        return omni::FinishTiling(context_, tiling_, query_.batch * query_.tokenCount * headCount_);
    }

private:
    int64_t GetIntAttribute(Attribute index) const { return *context_->GetAttrs()->GetAttrPointer<int64_t>(index); }

    // Null if the input is absent.
    const gert::Tensor *GetLengthsTensor(Input index) const
    {
        const gert::Tensor *tensor = context_->GetOptionalInputTensor(index);
        const bool isPresent = tensor != nullptr && tensor->GetShapeSize() > 0 && tensor->GetData<int64_t>() != nullptr;
        return isPresent ? tensor : nullptr;
    }

    const char *ReadAttributes()
    {
        headCount_ = GetIntAttribute(NUM_HEADS);
        kvHeadCount_ = GetIntAttribute(NUM_KV_HEADS);
        layout_ = context_->GetAttrs()->GetAttrPointer<char>(LAYOUT);
        isPacked_ = layout_ == "TND";
        if (!isPacked_ && layout_ != "BSH" && layout_ != "BSND" && layout_ != "BNSD") {
            return "layout must be BSH, BSND, BNSD or TND";
        }
        if (kvHeadCount_ < 1 || headCount_ < 1 || headCount_ > MAX_HEADS || headCount_ % kvHeadCount_ != 0) {
            return "num_heads must be a multiple of num_kv_heads, and from 1 to 4096";
        }
        if (GetIntAttribute(SINK_TOKENS) < 0 || GetIntAttribute(WINDOW) < 0) {
            return "sink_tokens and window must not be negative";
        }
        tiling_.set_headCount(headCount_);
        tiling_.set_kvHeadCount(kvHeadCount_);
        tiling_.set_headsFirst(layout_ == "BNSD");
        tiling_.set_packed(isPacked_);
        tiling_.set_sinkTokens(std::min(GetIntAttribute(SINK_TOKENS), MAX_TOKENS));
        tiling_.set_window(std::min(GetIntAttribute(WINDOW), MAX_TOKENS));
        tiling_.set_scale(*context_->GetAttrs()->GetAttrPointer<float>(SCALE));
        tiling_.set_causal(*context_->GetAttrs()->GetAttrPointer<bool>(CAUSAL));
        return nullptr;
    }

    const char *ReadQuery()
    {
        query_ = GetTensorDims(context_->GetInputShape(QUERY), layout_, headCount_);
        if (!query_.IsValid()) {
            return "query must match layout and num_heads, with 1 to 512 elements in a head";
        }
        if (isPacked_ && (GetLengthsTensor(QUERY_LENGTHS) == nullptr || GetLengthsTensor(KEY_LENGTHS) == nullptr)) {
            return "TND needs query_lengths and key_lengths";
        }
        sequenceCount_ = isPacked_ ? GetLengthsTensor(QUERY_LENGTHS)->GetShapeSize() : query_.batch;
        tiling_.set_sequenceCount(sequenceCount_);
        tiling_.set_width(query_.width);
        tiling_.set_queryCapacity(query_.tokenCount);
        return sequenceCount_ > MAX_SEQUENCES ? "a batch may hold 128 sequences at most" : nullptr;
    }

    const char *ReadKeys()
    {
        const bool isPerSequence = context_->GetDynamicInputShape(KEY, 1) != nullptr;
        const int64_t tensorCount = isPerSequence ? sequenceCount_ : 1;
        if ((isPerSequence && isPacked_) || context_->GetDynamicInputShape(KEY, tensorCount) != nullptr ||
            context_->GetDynamicInputShape(VALUE, tensorCount) != nullptr) {
            return "key and value must hold one tensor, or outside TND one for each sequence";
        }
        for (int64_t b = 0; b < sequenceCount_; ++b) {
            const TensorDims key =
                GetTensorDims(context_->GetDynamicInputShape(KEY, isPerSequence ? b : 0), layout_, kvHeadCount_);
            const TensorDims value =
                GetTensorDims(context_->GetDynamicInputShape(VALUE, isPerSequence ? b : 0), layout_, kvHeadCount_);
            if (!key.IsValid() || key.width != query_.width || key.batch != (isPerSequence ? 1 : query_.batch)) {
                return "key must match layout, num_kv_heads and the batch and head size of query";
            }
            if (value.batch != key.batch || value.tokenCount != key.tokenCount || value.width != key.width) {
                return "value must have the shapes of key";
            }
            keyCapacity_[b] = key.tokenCount;
        }
        tiling_.set_tensorForEachSequence(isPerSequence);
        return nullptr;
    }

    const char *ReadLengths()
    {
        const gert::Tensor *queries = GetLengthsTensor(QUERY_LENGTHS), *keys = GetLengthsTensor(KEY_LENGTHS);
        if ((queries && queries->GetShapeSize() != sequenceCount_) ||
            (keys && keys->GetShapeSize() != sequenceCount_)) {
            return "query_lengths and key_lengths must have one entry for each sequence";
        }
        int64_t totalQueryCount = 0, totalKeyCount = 0;
        for (int64_t b = 0; b < sequenceCount_; ++b) {
            const int64_t queryLength = queries ? queries->GetData<int64_t>()[b] : query_.tokenCount;
            const int64_t keyLength = keys ? keys->GetData<int64_t>()[b] : keyCapacity_[b];
            if (queryLength < 0 || queryLength > query_.tokenCount || keyLength < 0 || keyLength > keyCapacity_[b]) {
                return "a sequence's length must be from 0 to the token capacity of its tensor";
            }
            totalQueryCount += queryLength_[b] = queryLength;
            totalKeyCount += keyLength_[b] = keyLength;
        }
        const bool totalsMatch = totalQueryCount == query_.tokenCount && totalKeyCount <= keyCapacity_[0];
        return isPacked_ && !totalsMatch ? "in TND, the lengths must add up to the tensors' tokens" : nullptr;
    }

    const char *ReadRope()
    {
        const gert::StorageShape *queryShape = context_->GetOptionalInputShape(QUERY_ROPE);
        const gert::StorageShape *keyShape = context_->GetOptionalInputShape(KEY_ROPE);
        const TensorDims query = GetTensorDims(queryShape, layout_, headCount_),
                         key = GetTensorDims(keyShape, layout_, kvHeadCount_);
        tiling_.set_ropeWidth(query.width);
        tiling_.set_ropeCapacity(key.tokenCount);
        if (queryShape == nullptr && keyShape == nullptr) {
            return nullptr;
        }
        const int64_t requiredTokenCount =
            isPacked_ ? keyCapacity_[0] : *std::max_element(keyLength_, keyLength_ + MAX_SEQUENCES);
        const bool isValid = query.IsValid() && key.IsValid() && key.width == query.width &&
                             key.tokenCount >= requiredTokenCount && query.tokenCount == query_.tokenCount &&
                             query.batch == query_.batch && key.batch == query_.batch;
        return isValid ? nullptr : "query_rope and key_rope must both be present and cover the tokens of query and key";
    }

    const char *ReadOutputs()
    {
        const gert::StorageShape *lse = context_->GetOutputShape(1);
        const bool hasLse = lse != nullptr && lse->GetStorageShape().GetDimNum() > 1;
        tiling_.set_hasLse(hasLse);
        if (hasLse && lse->GetStorageShape().GetShapeSize() != query_.batch * query_.tokenCount * headCount_) {
            return "lse must have one element for each token and head of query";
        }
        const gert::Shape &attention = context_->GetOutputShape(0)->GetStorageShape();
        const bool isValid = attention == context_->GetInputShape(QUERY)->GetStorageShape();
        return isValid ? nullptr : "attention must have the shape of query";
    }

    gert::TilingContext *context_;
    SinkAttentionTilingData tiling_;
    std::string layout_;
    bool isPacked_ = false;
    int64_t headCount_ = 0, kvHeadCount_ = 0, sequenceCount_ = 0;
    TensorDims query_{0, 0, 0};
    uint32_t keyCapacity_[MAX_SEQUENCES] = {}, queryLength_[MAX_SEQUENCES] = {}, keyLength_[MAX_SEQUENCES] = {};
};

ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    return Tiler(context).Run();
}
} // namespace

IMPL_OP_OPTILING(SinkAttention).Tiling(ComputeTiling).TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
