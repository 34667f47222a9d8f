// The macros that declare a tiling struct on the host. The kernel-side struct is generated from the recorded fields.
#pragma once

#include "standard.h"
#include "tiling_def.h"

#define BEGIN_TILING_DATA_DEF(Class)                \
    class Class : public ::optiling::TilingDef {    \
    public:                                         \
        Class() { name_ = #Class; }                 \
        explicit Class(void *buffer) : Class() {    \
            if (buffer) SetDataPtr(buffer);         \
        }

#define TILING_DATA_FIELD_DEF(Type, field)                                                               \
public:                                                                                                  \
    void set_##field(Type value) { *reinterpret_cast<Type *>(OmniGetAddress(field##_offset_)) = value; } \
    Type get_##field() const { return *reinterpret_cast<Type *>(OmniGetAddress(field##_offset_)); }      \
                                                                                                         \
private:                                                                                                 \
    size_t field##_offset_ = OmniAddField(#Type, #field, sizeof(Type), 0);

#define TILING_DATA_FIELD_DEF_ARR(Type, count, field)                                                                  \
public:                                                                                                                \
    void set_##field(const Type *values) { memmove(OmniGetAddress(field##_offset_), values, (count) * sizeof(Type)); } \
    Type *get_##field() const { return reinterpret_cast<Type *>(OmniGetAddress(field##_offset_)); }                    \
                                                                                                                       \
private:                                                                                                               \
    size_t field##_offset_ = OmniAddField(#Type, #field, sizeof(Type), count);

#define TILING_DATA_FIELD_DEF_STRUCT(Type, field) \
public:                                           \
    Type field;                                   \
                                                  \
private:                                          \
    size_t field##_offset_ = OmniAddField(#field, field);

#define END_TILING_DATA_DEF \
    }                       \
    ;

#define REGISTER_TILING_DATA_CLASS(name, Class)                                                            \
    [[maybe_unused]] static const auto omni_tiling_##name##_##Class =                                      \
        ::omni::GetOrCreateEntry(#name).create_tiling_data = []() -> ::optiling::TilingDef * { return new Class(); };
