from setuptools import setup
from torch_npu.utils.cpp_extension import NpuExtension

extension = NpuExtension("acme._C", ["csrc/extension.cpp"], extra_compile_args=["-I../adapter/include", "-O3"])
setup(name="acme", packages=["acme"], ext_modules=[extension])
