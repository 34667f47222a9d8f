// Embeds the kernel's compilation for cube cores in that for vector cores. See `device/cube/program.rs`.
#pragma once

#ifdef OMNI_EMBED_CUBE_PROGRAM
asm(".pushsection .rodata\n"
    ".globl omni_cube_start, omni_cube_end\n"
    "omni_cube_start:\n"
    ".incbin \"cube.so\"\n"
    "omni_cube_end:\n"
    ".popsection");
#endif
