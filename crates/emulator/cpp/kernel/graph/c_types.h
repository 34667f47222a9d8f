// The numbers of element types and formats, under the names that both tiling code and kernels can use.
#pragma once

enum C_DataType {
    C_DT_FLOAT, C_DT_FLOAT16, C_DT_INT8, C_DT_INT32, C_DT_UINT8, C_DT_INT16 = 6, C_DT_UINT16, C_DT_UINT32, C_DT_INT64,
    C_DT_UINT64, C_DT_DOUBLE, C_DT_BOOL, C_DT_BF16 = 27, C_DT_INT4 = 29, C_DT_HIFLOAT8 = 34, C_DT_FLOAT8_E5M2,
    C_DT_FLOAT8_E4M3FN
};

enum C_Format {
    C_FORMAT_NCHW, C_FORMAT_NHWC, C_FORMAT_ND, C_FORMAT_NC1HWC0, C_FORMAT_FRACTAL_Z, C_FORMAT_FRACTAL_NZ = 29
};
