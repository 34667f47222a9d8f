// The interface of a C++ reference. A reference defines
//
//     void reference(omni::Case &c);   // fills the outputs
//     void inputs(omni::Case &c);      // only if the manifest says that the reference supplies some inputs
//
// Every tensor is flat, row-major and double, whatever its dtype. Outputs start as zeros, or as the input that
// they replace. A double is exact only below 2^53, so 64-bit integer tensors also have `int64` and `uint64`.
#ifndef OMNI_REFERENCE_H
#define OMNI_REFERENCE_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <exception>

namespace omni {
// Fails the case with a message, formatted as by printf.
struct Error {
    char text[256];

    template <typename... Values>
    explicit Error(const char *format, Values... values)
    {
        snprintf(text, sizeof text, format, values..., 0);
    }
};

// For an element of an output that the operator may leave at any value.
const double ANY = __builtin_nan("0xa11");

struct Tensor {
    const char *name;
    const char *dtype;
    double *data;
    const int64_t *shape;
    int64_t dims;
    int64_t count;
    uint64_t *integers_;
    bool *integersUsed_;

    int64_t size() const { return count; }
    int64_t rank() const { return dims; }
    double *begin() const { return data; }
    double *end() const { return data + count; }

    // A negative axis counts from the end.
    int64_t dim(int64_t axis) const
    {
        if (axis < -dims || axis >= dims) {
            throw Error("`%s` has no dimension %ld", name, axis);
        }
        return shape[axis < 0 ? axis + dims : axis];
    }

    double &operator[](int64_t index) const
    {
        if (index < 0 || index >= count) {
            throw Error("`%s` has %ld elements, so none at %ld", name, count, index);
        }
        return data[index];
    }

    // An element of an int64 or uint64 tensor, or of an integer attribute, with all its bits. `[]` does not see a
    // value that is written here until the function returns, nor the reverse.
    uint64_t &uint64(int64_t index) const
    {
        const double &element = (*this)[index];
        if (!integers_) {
            throw Error("`%s` does not hold 64-bit integers", name);
        }
        *integersUsed_ = true;
        return integers_[&element - data];
    }
    int64_t &int64(int64_t index) const { return reinterpret_cast<int64_t &>(uint64(index)); }

    // With one index for each dimension: x(row, column).
    template <typename... Indices>
    double &operator()(Indices... indices) const
    {
        const int64_t list[] = {static_cast<int64_t>(indices)...};
        if (dims != sizeof...(indices)) {
            throw Error("`%s` takes %ld indices", name, dims);
        }
        int64_t flat_index = 0;
        for (int64_t axis = 0; axis < dims; ++axis) {
            if (list[axis] < 0 || list[axis] >= shape[axis]) {
                throw Error("dimension %ld of `%s` has size %ld, so no index %ld", axis, name, shape[axis], list[axis]);
            }
            flat_index = flat_index * shape[axis] + list[axis];
        }
        return data[flat_index];
    }
};

// A list's tensors share one name.
struct Tensors {
    const Tensor *items;
    int64_t count;

    int64_t length(const char *name) const
    {
        int64_t match_count = 0;
        for (int64_t i = 0; i < count; ++i) {
            match_count += strcmp(items[i].name, name) == 0;
        }
        return match_count;
    }

    Tensor get(const char *role, const char *name, int64_t index) const
    {
        for (int64_t i = 0, match_index = 0; i < count; ++i) {
            if (strcmp(items[i].name, name) == 0 && match_index++ == index) {
                return items[i];
            }
        }
        throw Error(index == 0 ? "this case has no %s `%s`" : "the %s `%s` has no tensor %ld", role, name, index);
    }
};

struct Case {
    // An attribute is a tensor of its numbers, with its text in place of the dtype.
    Tensors inputs_, outputs_, attrs_;
    uint64_t state_;

    // The index chooses from a tensor list.
    Tensor input(const char *name, int64_t index = 0) const { return inputs_.get("input", name, index); }
    Tensor output(const char *name, int64_t index = 0) const { return outputs_.get("output", name, index); }

    // How many tensors a list has; 0 for an absent tensor.
    int64_t length(const char *name) const { return (inputs_.length(name) ? inputs_ : outputs_).length(name); }
    bool has(const char *name) const { return length(name) > 0; }

    // A number or a bool; a list; a string.
    double attr(const char *name) const { return list(name)[0]; }
    Tensor list(const char *name) const { return attrs_.get("attribute", name, 0); }
    const char *text(const char *name) const { return list(name).dtype; }
    bool is(const char *name, const char *value) const { return strcmp(text(name), value) == 0; }

    // For a case on several devices: the rank whose outputs are computed, and an input of any rank.
    int64_t rank() const { return attrs_.length("@rank") ? static_cast<int64_t>(attr("@rank")) : 0; }
    int64_t rank_count() const { return attrs_.length("@rank") ? static_cast<int64_t>(attr("@rank_count")) : 1; }
    Tensor rank_input(int64_t rank, const char *name, int64_t index = 0) const
    {
        char rank_name[256];
        snprintf(rank_name, sizeof rank_name, "%s@%ld", name, rank);
        return input(rank_name, index);
    }

    // A seeded whole number from 0 to limit - 1.
    int64_t random(int64_t limit)
    {
        state_ = state_ * 6364136223846793005u + 1442695040888963407u;
        return static_cast<int64_t>((static_cast<unsigned __int128>(state_) * static_cast<uint64_t>(limit)) >> 64);
    }
};
} // namespace omni

void reference(omni::Case &c);
__attribute__((weak)) void inputs(omni::Case &c);

// Returns null, or the error message.
extern "C" __attribute__((weak)) const char *omni_reference(omni::Case *c, bool supply)
{
    static omni::Error failure("");
    try {
        if (supply && !inputs) {
            return "it must supply inputs, and defines no `void inputs(omni::Case &c)`";
        }
        (supply ? inputs : reference)(*c);
        return nullptr;
    } catch (const omni::Error &error) {
        failure = error;
    } catch (const std::exception &error) {
        failure = omni::Error("%s", error.what());
    }
    return failure.text;
}

#endif
