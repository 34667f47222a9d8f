//! Kernels on several ranks: windows, flags and collectives. Each kernel of `ranks_kernels.cpp` has its own tiling key.

use std::sync::LazyLock;
use std::time::Duration;

use omni_emulator::device::{FaultKind, HcclWindows, Kernel, LaunchConfig, MemoryRegion, RankFault, launch_ranks};

use super::fixture::KernelFixture;
use super::simt::find_marked_line;

const SOURCE: &str = include_str!("ranks_kernels.cpp");
const RANK_COUNT: usize = 3;
const ELEMENT_COUNT: usize = 256;

/// Multiples of this, added to a tiling key, select the kernel's faulty versions.
const FAULTY: u64 = 100;

static KERNEL: LazyLock<Kernel> =
    LazyLock::new(|| KernelFixture::new().compile_file(SOURCE).unwrap_or_else(|output| panic!("{output}")));

/// Element `index` of the input of `rank`.
fn get_input(rank: usize, index: usize) -> f32 {
    (1000 * rank + index) as f32
}

/// Launches the kernel twice with the same windows, and returns each rank's output.
fn launch_kernel(soc: &str, tiling_key: u64, block_dim: u32) -> Result<Vec<Vec<f32>>, RankFault> {
    let soc = KernelFixture::from_soc(soc).soc;
    // The input, then the output, each followed by as much padding.
    let mut memories = Vec::from_iter(
        (0..RANK_COUNT).map(|rank| Vec::from_iter((0..4 * ELEMENT_COUNT).map(|index| get_input(rank, index)))),
    );
    let arguments = Vec::from_iter(memories.iter_mut().map(|memory| {
        let address = memory.as_mut_ptr() as usize;
        [address, address + 8 * ELEMENT_COUNT, 0, 0]
    }));
    let create_region =
        |name: &str, address| MemoryRegion { name: name.into(), address, size_bytes: 4 * ELEMENT_COUNT };
    let regions = Vec::from_iter(arguments.iter().map(|[x, y, ..]| [create_region("x", *x), create_region("y", *y)]));
    let time_limit = Duration::from_secs(120);
    let launches = Vec::from_iter(arguments.iter().zip(&regions).map(|(arguments, regions)| {
        (&*KERNEL, LaunchConfig { soc: &soc, block_dim, tiling_key, arguments, regions, time_limit })
    }));
    let mut windows = HcclWindows::new(&soc, RANK_COUNT, 1 << 20).unwrap();
    for _ in 0..2 {
        // SAFETY: the regions are parts of `memories`, with room after each.
        unsafe { launch_ranks(&launches, &mut windows) }?;
    }
    Ok(memories.iter().map(|memory| memory[2 * ELEMENT_COUNT..3 * ELEMENT_COUNT].to_vec()).collect())
}

/// Asserts that the first `count` elements of each rank's output are `get_expected(rank, index)`.
#[track_caller]
fn assert_outputs(soc: &str, tiling_key: u64, count: usize, get_expected: impl Fn(usize, usize) -> f32) {
    let outputs = launch_kernel(soc, tiling_key, 2).unwrap_or_else(|fault| panic!("{fault}"));
    for (rank, output) in outputs.iter().enumerate() {
        assert_eq!(output[..count], Vec::from_iter((0..count).map(|index| get_expected(rank, index))), "rank {rank}");
    }
}

#[track_caller]
fn assert_fault(tiling_key: u64, rule: FaultKind, markers: &[&str], text: &str) {
    let error = launch_kernel("ascend910b", tiling_key, 2).unwrap_err();
    assert_eq!(error.fault.rule, rule, "{error}");
    for expected in markers.iter().map(|marker| find_marked_line(SOURCE, marker)).chain([text.into()]) {
        assert!(error.to_string().contains(&expected), "{expected}: {error}");
    }
}

#[test]
fn flags_order_the_data_in_windows() {
    // With each layout of the context, and with flags that are copied, read as values, and read through pointers.
    for (soc, tiling_key) in [("ascend910b", 1), ("ascend910_93", 1), ("ascend910b", 2), ("ascend910b", 3)] {
        assert_outputs(soc, tiling_key, 64, |rank, index| get_input((rank + RANK_COUNT - 1) % RANK_COUNT, index));
    }
}

#[test]
fn missing_wait_between_ranks_is_a_race() {
    assert_fault(FAULTY + 1, FaultKind::Race, &["send", "receive"], "of `windowsIn[");
}

#[test]
fn flag_that_overtakes_its_data_is_a_race() {
    assert_fault(2 * FAULTY + 2, FaultKind::Race, &["send", "receive"], "follows `PIPE_MTE3` there");
}

#[test]
fn flag_that_no_rank_sets_is_a_deadlock() {
    assert_fault(
        3 * FAULTY + 1,
        FaultKind::Deadlock,
        &["poll"],
        "it polls byte 4096 of `windowsIn[2]`, and rank 0 has ended",
    );
}

#[test]
fn fault_of_one_rank_ends_the_waiting_ranks() {
    assert_fault(4 * FAULTY + 1, FaultKind::OutOfBounds, &["send"], "rank 2: ");
}

#[test]
fn collectives_move_and_reduce_the_data() {
    let sum_inputs = |index| (0..RANK_COUNT).map(|rank| get_input(rank, index)).sum::<f32>();
    assert_outputs("ascend910b", 4, 192, |_, index| get_input(index / 64, index % 64));
    assert_outputs("ascend910b", 5, 64, |_, index| sum_inputs(index));
    assert_outputs("ascend910b", 6, 16, |rank, index| get_input(RANK_COUNT - 1, 16 * rank + index));
    assert_outputs("ascend910b", 7, 24, |rank, index| get_input(index / 8, 8 * rank + index % 8));
    // Rank `source` sends `source + 1` elements to each rank.
    let sources = [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)];
    assert_outputs("ascend910b", 8, 6, |rank, index| get_input(sources[index].0, 4 * rank + sources[index].1));
}

#[test]
fn faulty_collectives_are_reported() {
    assert_fault(FAULTY + 4, FaultKind::Race, &["gather", "read result"], "Call `Wait` first");
    assert_fault(2 * FAULTY + 4, FaultKind::Deadlock, &["wait"], "rank 1 has not committed this collective");
    assert_fault(3 * FAULTY + 4, FaultKind::Parameter, &["gather"], "sends 128 bytes to rank 0");
    assert_fault(4 * FAULTY + 4, FaultKind::Race, &["gather", "fill"], "the cores race");
}

#[test]
fn context_needs_a_communicator() {
    let fault = KernelFixture { tiling_key: 1, ..KernelFixture::new() }.launch(&KERNEL).unwrap_err();
    assert!(fault.message.starts_with("`GetHcclContext` needs a communicator"), "{fault}");
}
