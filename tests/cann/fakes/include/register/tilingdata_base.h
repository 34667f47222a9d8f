// Leaves a mark in the tiling library, which the fake driver looks for.
#pragma once

#define BEGIN_TILING_DATA_DEF(Struct) struct Struct {
#define TILING_DATA_FIELD_DEF(Type, name) Type name
#define END_TILING_DATA_DEF }
#define REGISTER_TILING_DATA_CLASS(Op, Struct) \
    __attribute__((used)) static const char registered_##Op[] = "tiling struct of " #Op ";";
