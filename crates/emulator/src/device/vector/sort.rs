//! Sorting. It is stable and descending, on records of a score and an index.

use std::cmp::Ordering;

use super::rows::LocalMatrix;
use super::{MAX_REPEAT_COUNT, check_repeat_count};
use crate::device::FaultKind;
use crate::device::abi::InstructionCall;
use crate::device::core::{AccessKind, BLOCK_BYTES, VectorCore};
use crate::device::element::ElementType::U32;
use crate::device::element::{ElementType, TypeSupport};
use crate::device::fault::{InstructionResult, check_field_range, require};
use crate::device::parameters::{MatrixShape, MergeSortParameters, RepeatParameters, SortParameters, TopKParameters};
use crate::device::pipes::Pipe;

/// The scores that one repeat sorts.
const SORT_GROUP_SIZE: usize = 32;

/// The score is in the first four bytes, or the first two of them, and the index in the last four.
type SortRecord = [u8; 8];

fn compare_descending(left: f64, right: f64) -> Ordering {
    // Adding zero makes both zeros equal.
    (right + 0.0).total_cmp(&(left + 0.0))
}

fn check_sort_support(core: &VectorCore, element: ElementType) -> InstructionResult {
    require!(core.get_soc().aicore >= 220, NotEmulated, "is not emulated for {}", core.get_soc().name);
    core.check_type(element, TypeSupport::FLOATS)
}

/// `Sort32`, and `Sort`, which may go on to merge the groups.
pub(crate) fn sort_scores(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, scores, indices, scratch, _] = &call.operands;
    let SortParameters { repeat_count: repeats, is_full_sort } = call.get_parameters();
    let (element, count) = (scores.element_type, SORT_GROUP_SIZE * check_repeat_count(repeats, MAX_REPEAT_COUNT)?);
    check_sort_support(core, element)?;
    core.issue_vector(count);
    let (scores, indices) =
        (core.read_local(scores, element.get_total_bytes(count))?, core.read_local(indices, 4 * count)?);
    let mut order: Vec<(f64, usize)> = (0..count).map(|index| (element.read_f64(&scores, index), index)).collect();
    for group in order.chunks_mut(if is_full_sort { count.max(1) } else { SORT_GROUP_SIZE }) {
        group.sort_by(|left, right| compare_descending(left.0, right.0));
    }
    let build_record = |index| {
        (element.read_integer(&scores, index) as u64 | (U32.read_integer(&indices, index) as u64) << 32).to_le_bytes()
    };
    let records: Vec<SortRecord> = order.iter().map(|(_, index)| build_record(*index)).collect();
    core.write_local(destination, records.as_flattened())?;
    if is_full_sort {
        // CANN's merge passes alternate between `destination` and `scratch`, after the sources have been read.
        let (start, length) = (core.get_local_offset(scratch, BLOCK_BYTES)?, size_of_val(records.as_slice()));
        if scratch.address.abs_diff(destination.address) >= length {
            core.poison_span(scratch, (start..start + length).into())?;
        } else if count > SORT_GROUP_SIZE {
            let format_message = || "overwrites its own result: its scratch space must not overlap it".to_owned();
            core.pipes.hazards.report_hazard(call.call_site, FaultKind::Overlap, format_message)?;
        }
        core.pipes.order_pipes(Pipe::Vector, Pipe::Vector);
    }
    Ok(())
}

/// `MrgSort`: merges up to four sorted lists.
pub(crate) fn merge_sorted(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, sources @ ..] = &call.operands;
    let MergeSortParameters { list_lengths, stops_when_exhausted, valid_bits, repeat_count: repeats } =
        call.get_parameters();
    // SAFETY: the header passes the address of four lengths.
    let lengths = unsafe { *list_lengths };
    let element = destination.element_type;
    check_sort_support(core, element)?;
    let lengths: [usize; 4] =
        std::array::from_fn(|list| if valid_bits >> list & 1 == 1 { lengths[list] as usize } else { 0 });
    let (record_count, repeats) = (lengths.iter().sum::<usize>(), check_repeat_count(repeats, MAX_REPEAT_COUNT)?);
    core.issue_vector(record_count * repeats);
    for offset_bytes in (0..repeats).map(|repeat| repeat * record_count * size_of::<SortRecord>()) {
        let mut lists: [&[SortRecord]; 4] = [&[]; 4];
        let mut ranges = [const { 0..0 }; 4];
        for list in (0..4).filter(|list| lengths[*list] > 0) {
            let start = core.get_local_offset(&sources[list], size_of::<SortRecord>())? + offset_bytes;
            ranges[list] = start..start + lengths[list] * size_of::<SortRecord>();
            core.record_local_access(&sources[list], ranges[list].clone(), AccessKind::Read)?;
        }
        lists.iter_mut().zip(ranges).for_each(|(list, range)| *list = core.memory[range].as_chunks().0);
        let (merged_records, consumed_counts) = merge_lists(element, lists, stops_when_exhausted);
        core.registers.merge_counts =
            consumed_counts.iter().rev().fold(0, |counts, count| counts << 16 | *count as u64);

        let start = core.get_local_offset(destination, BLOCK_BYTES)? + offset_bytes;
        let bytes = start..start + size_of_val(merged_records.as_slice());
        core.record_local_access(destination, bytes.clone(), AccessKind::Write)?;
        core.memory[bytes].copy_from_slice(merged_records.as_flattened());
    }
    Ok(())
}

/// Also returns how many records it took from each list.
fn merge_lists(
    element: ElementType,
    lists: [&[SortRecord]; 4],
    stops_when_exhausted: bool,
) -> (Vec<SortRecord>, [usize; 4]) {
    let (mut merged_records, mut consumed_counts) = (Vec::new(), [0; 4]);
    let get_head = |list: usize, consumed_counts: usize| {
        lists[list].get(consumed_counts).map(|build_record| (list, element.read_f64(build_record, 0)))
    };
    let mut heads = [0, 1, 2, 3].map(|list| get_head(list, 0));
    while let Some(&(list, _)) = heads.iter().flatten().min_by(|left, right| compare_descending(left.1, right.1)) {
        merged_records.push(lists[list][consumed_counts[list]]);
        consumed_counts[list] += 1;
        heads[list] = get_head(list, consumed_counts[list]);
        if stops_when_exhausted && heads[list].is_none() {
            break;
        }
    }
    (merged_records, consumed_counts)
}

/// Splits records into scores and indices.
pub(crate) fn extract_records(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [scores, indices, records, ..] = &call.operands;
    check_sort_support(core, records.element_type)?;
    let count = SORT_GROUP_SIZE
        * check_field_range("repeat count", call.get_parameters::<RepeatParameters>().repeat_count, u16::MAX.into())?;
    core.issue_vector(count);
    let records = core.read_local(records, count * size_of::<SortRecord>())?;
    let extract_field = |bytes: std::ops::Range<usize>| -> Vec<u8> {
        records.chunks(size_of::<SortRecord>()).flat_map(|build_record| &build_record[bytes.clone()]).copied().collect()
    };
    core.write_local(scores, &extract_field(0..scores.element_type.get_size_bytes()))?;
    core.pipes.order_pipes(Pipe::Vector, Pipe::Vector);
    core.write_local(indices, &extract_field(4..8))
}

pub(crate) fn select_top_k(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [values, indices, source, source_indices, finished_flags] = &call.operands;
    let TopKParameters { shape, k, selects_largest, has_indices, has_finished_flags, is_small_mode } =
        call.get_parameters();
    let MatrixShape { row_count, column_count, row_stride: stride } = shape;
    check_sort_support(core, source.element_type)?;
    require!(
        stride.is_multiple_of(SORT_GROUP_SIZE) && column_count <= stride,
        Parameter,
        "needs `inner` to be `n` rounded up to 32"
    );
    require!((1..=column_count).contains(&k), Parameter, "has a `k` of {k}; it must be 1 to `n` ({column_count})");
    // Before the ascend950 the padding is sorted too, so the kernel must fill it with values that rank last.
    let (valid_column_count, column_count) = (column_count, if core.has_registers() { column_count } else { stride });
    let shape = LocalMatrix { row_count, column_count, row_stride: stride };
    core.issue_vector(row_count * column_count);
    let scores = shape.read(core, source)?;
    // In the normal mode all rows share one row of indices.
    let input_indices = LocalMatrix { row_stride: if is_small_mode { stride } else { 0 }, ..shape };
    let input_indices = if has_indices { Some(input_indices.read(core, source_indices)?) } else { None };
    let finished_flags =
        if has_finished_flags { core.read_local(finished_flags, row_count)? } else { vec![0; row_count] };

    let (mut top_scores, mut top_indices) = (Vec::new(), Vec::new());
    for (row, scores) in scores.chunks(column_count).enumerate() {
        let sign = if selects_largest { 1.0 } else { -1.0 };
        let mut order: Vec<usize> = (0..column_count).collect();
        order.sort_by(|left, right| compare_descending(sign * scores[*left], sign * scores[*right]));
        for &column in &order[..k] {
            top_scores.push(scores[column]);
            let input_index = input_indices
                .as_ref()
                .map_or(column as f64, |input_indices| input_indices[row * column_count + column]);
            top_indices.push(if finished_flags[row] != 0 { valid_column_count as f64 } else { input_index });
        }
    }
    // The small mode packs its rows.
    let get_result_matrix = |element: ElementType| LocalMatrix {
        row_count,
        column_count: k,
        row_stride: if is_small_mode { k } else { k.next_multiple_of(BLOCK_BYTES / element.get_size_bytes()) },
    };
    get_result_matrix(values.element_type).write(core, values, &top_scores)?;
    // A caller that gives no indices may give no tensor for them either.
    if has_indices || indices.address != 0 {
        get_result_matrix(indices.element_type).write(core, indices, &top_indices)?;
    }
    core.use_scratch(if is_small_mode { 0 } else { 2 * stride * size_of::<SortRecord>() })
}
