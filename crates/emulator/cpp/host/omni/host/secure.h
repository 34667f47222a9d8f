// The bounds-checked C functions of `securec.h`.
#pragma once

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

using errno_t = int;
#ifndef EOK
#define EOK 0
#endif

inline errno_t memmove_s(void *destination, size_t capacity, const void *source, size_t count) {
    if (destination == nullptr || source == nullptr) return EINVAL;
    if (capacity == 0 || count > capacity) return ERANGE;
    memmove(destination, source, count);
    return EOK;
}

inline errno_t memcpy_s(void *destination, size_t capacity, const void *source, size_t count) {
    return memmove_s(destination, capacity, source, count);
}

inline errno_t memset_s(void *destination, size_t capacity, int byte, size_t count) {
    if (destination == nullptr) return EINVAL;
    memset(destination, byte, count < capacity ? count : capacity);
    return capacity == 0 || count > capacity ? ERANGE : EOK;
}

inline errno_t strncpy_s(char *destination, size_t capacity, const char *source, size_t count) {
    if (destination == nullptr || source == nullptr) return EINVAL;
    const size_t length = strnlen(source, count);
    if (length >= capacity) return ERANGE;
    memcpy(destination, source, length);
    destination[length] = '\0';
    return EOK;
}

inline errno_t strcpy_s(char *destination, size_t capacity, const char *source) {
    return strncpy_s(destination, capacity, source, capacity);
}

inline errno_t strcat_s(char *destination, size_t capacity, const char *source) {
    if (destination == nullptr) return EINVAL;
    const size_t length = strnlen(destination, capacity);
    return strcpy_s(destination + length, capacity - length, source);
}

inline int vsnprintf_s(char *destination, size_t capacity, size_t count, const char *format, va_list arguments) {
    const size_t max_bytes = count < capacity ? count + 1 : capacity;
    const int length = vsnprintf(destination, max_bytes, format, arguments);
    return static_cast<size_t>(length) < max_bytes ? length : -1;
}

template <class... Arguments> int snprintf_s(char *destination, size_t capacity, size_t count, const char *format,
                                             Arguments... arguments) {
    const size_t max_bytes = count < capacity ? count + 1 : capacity;
    const int length = snprintf(destination, max_bytes, format, arguments...);
    return static_cast<size_t>(length) < max_bytes ? length : -1;
}

template <class... Arguments> int sprintf_s(char *destination, size_t capacity, const char *format,
                                            Arguments... arguments) {
    return snprintf_s(destination, capacity, capacity, format, arguments...);
}
