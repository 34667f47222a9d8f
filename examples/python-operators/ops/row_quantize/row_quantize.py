"""Symmetric int8 quantization with a scale for each row."""

import pypto

MAX_INT8 = 127.0
# Keeps a row of zeros from dividing by zero.
MIN_SCALE = 1e-30


# PyPTO rejects a return annotation.
@pypto.frontend.jit()  # type: ignore[untyped-decorator]
def row_quantize(x: pypto.Tensor(), y: pypto.Tensor(), scale: pypto.Tensor()):  # type: ignore
    pypto.set_vec_tile_shapes(8, 256)
    x_fp32 = pypto.cast(x, pypto.DT_FP32)
    row_scale = pypto.maximum(pypto.amax(pypto.abs(x_fp32), -1, True) / MAX_INT8, MIN_SCALE)
    quantized = pypto.cast(x_fp32 / row_scale, pypto.DT_INT32, pypto.CastMode.CAST_RINT)
    # The vector unit converts to int8 only from float16.
    y.move(pypto.cast(pypto.cast(quantized, pypto.DT_FP16), pypto.DT_INT8))
    scale.move(row_scale)
