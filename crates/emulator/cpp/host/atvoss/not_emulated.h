// A source reaches this header only if no directory of its `include_dirs` has the template library.
#error atvoss is not emulated; its tiling code needs the headers and sources of an opbase checkout
