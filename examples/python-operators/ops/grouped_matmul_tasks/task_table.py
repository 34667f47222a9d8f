"""Splits a grouped matmul into tiles that fill the accumulator, and balances them across the cube cores."""

import argparse
import heapq
import json
from pathlib import Path

TILE_ROW_COUNT = 128
# The cube unit works on fractals of 16 x 16.
FRACTAL_SIZE = 16
ACCUMULATOR_BYTES = 4

# The group, the first row and column within it, and the numbers of rows and columns.
Task = tuple[int, int, int, int, int]


def split_into_tiles(group_rows: list[int], column_count: int, tile_column_count: int) -> list[Task]:
    return [
        (group, row, column, min(TILE_ROW_COUNT, row_count - row), min(tile_column_count, column_count - column))
        for group, row_count in enumerate(group_rows)
        for row in range(0, row_count, TILE_ROW_COUNT)
        for column in range(0, column_count, tile_column_count)
    ]


def count_fractals(task: Task) -> int:
    return -(-task[3] // FRACTAL_SIZE) * -(-task[4] // FRACTAL_SIZE)


def assign_tasks(tasks: list[Task], core_count: int) -> list[list[Task]]:
    """Assigns each task, largest first, to the least loaded core."""
    table: list[list[Task]] = [[] for _ in range(core_count)]
    loads = [(0, core) for core in range(core_count)]
    for task in sorted(tasks, key=count_fractals, reverse=True):
        load, core = loads[0]
        table[core].append(task)
        heapq.heapreplace(loads, (load + count_fractals(task), core))
    return [sorted(core_tasks) for core_tasks in table]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soc", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--rows", required=True, help="of each group, separated by commas")
    parser.add_argument("--columns", required=True, type=int)
    args = parser.parse_args()

    soc = json.loads(args.soc.read_text())
    tile_column_count = soc["l0c_size"] // (TILE_ROW_COUNT * ACCUMULATOR_BYTES)
    tasks = split_into_tiles([int(row_count) for row_count in args.rows.split(",")], args.columns, tile_column_count)
    # One package serves every chip of the family, and they differ in their cores.
    chips = [{"names": chip["names"], "tasks": assign_tasks(tasks, chip["cube_cores"])} for chip in soc["devices"]]
    args.output.write_text(
        json.dumps({"format": 1, "tile": [TILE_ROW_COUNT, tile_column_count], "chips": chips}) + "\n"
    )


main()
