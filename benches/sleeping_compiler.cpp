// The device compiler of `tiling_keys.py`. It is one process, so that 64 of them put little load on two cores.
// The build defines TOOLKIT_ROOT, whose file `durations` has the seconds of a compile and of a preprocessor run.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *output_path = nullptr;
    bool is_preprocessing = false;
    for (int index = 1; index < argc; index++) {
        if (strcmp(argv[index - 1], "-o") == 0) output_path = argv[index];
        is_preprocessing |= strcmp(argv[index], "-E") == 0;
    }
    double compile_seconds, preprocess_seconds;
    const char *source_path = getenv("BUILD_KERNEL_SRC");
    FILE *durations = fopen(TOOLKIT_ROOT "/durations", "r"), *source = fopen(source_path, "r");
    FILE *output = output_path ? fopen(output_path, "w") : stdout;
    if (!durations || !source || !output || fscanf(durations, "%lf %lf", &compile_seconds, &preprocess_seconds) != 2) {
        return 1;
    }
    if (is_preprocessing) {
        fprintf(output, "# 1 \"%s\"\n", source_path);
        for (int index = 1; index < argc; index++) {
            if (strncmp(argv[index], "-D", 2) == 0) fprintf(output, "%s\n", argv[index]);
        }
        for (char line[256]; fgets(line, sizeof line, source);) {
            if (strncmp(line, "//", 2) != 0) fputs(line, output);
        }
    } else {
        // A linker script serves as the object file.
        fputs("INPUT(" TOOLKIT_ROOT "/empty.o)\n", output);
    }
    return usleep(1e6 * (is_preprocessing ? preprocess_seconds : compile_seconds));
}
