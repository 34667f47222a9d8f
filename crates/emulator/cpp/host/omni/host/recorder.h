// The log of an `OpDef`'s builder calls. Every definition compiles this, so the code is in `library.cpp`.
#pragma once

#include <string>

#include "types.h"

namespace omni {
// The argument of a call.
class Json {
public:
    Json();
    Json(const char *text);
    Json(bool value);
    Json(int value);
    Json(int64_t value);
    Json(uint64_t value);
    // With the six digits that `op_build` keeps. A string, since JSON has no infinity.
    Json(float value);

    static Json MakeEmptyList();
    Json &Append(const Json &item);

    std::string text;
};

// Appends `[subject, name, method, argument]` lines to a log that belongs to a definition or a configuration.
class CallRecorder {
public:
    CallRecorder(std::string *calls, const char *subject, const char *name);
    void RecordCall(const char *method, const Json &argument) const;

private:
    std::string *calls_;
    const char *subject_;
    Json name_;
};
}  // namespace omni
