//! The operations that the converged lanes of a warp execute together.

use super::WARP_SIZE;
use crate::device::opcodes::Opcode;

// Values of `DT_FLOAT` and `DT_INT32`.
const FLOAT_TYPE: i64 = 0;
const SIGNED_TYPE: i64 = 3;

/// What a shuffle reads from an inactive lane: NaN in every float type.
const POISON_VALUE: u64 = u64::MAX;

/// One lane's part of an operation.
#[derive(Clone, Copy)]
pub struct LaneRequest {
    pub opcode: Opcode,
    pub value: u64,
    /// The source lane of a shuffle, or the type of a reduction.
    pub argument: i64,
}

impl LaneRequest {
    /// Only waits for the other lanes.
    pub fn from_opcode(opcode: Opcode) -> Self {
        Self { opcode, value: 0, argument: 0 }
    }
}

/// Returns the result of each lane. `requests` has `None` for an inactive lane.
pub fn execute_operation(operation: LaneRequest, requests: &[Option<LaneRequest>; WARP_SIZE]) -> [u64; WARP_SIZE] {
    let values = requests.map(|request| request.map(|request| request.value));
    match operation.opcode {
        Opcode::SimtShuffle => requests.map(|request| {
            request.and_then(|request| values[request.argument as usize % WARP_SIZE]).unwrap_or(POISON_VALUE)
        }),
        Opcode::SimtBallot => [values.iter().rev().fold(0, |bits, value| bits << 1 | value.unwrap_or(0)); WARP_SIZE],
        Opcode::SimtReduceAdd | Opcode::SimtReduceMax | Opcode::SimtReduceMin => {
            [reduce_values(operation, &values).unwrap_or(POISON_VALUE); WARP_SIZE]
        }
        _ => [0; WARP_SIZE],
    }
}

/// Reduces as a tree of pairs.
fn reduce_values(operation: LaneRequest, values: &[Option<u64>]) -> Option<u64> {
    if let [value] = values {
        return *value;
    }
    let (low_values, high_values) = values.split_at(values.len() / 2);
    match (reduce_values(operation, low_values), reduce_values(operation, high_values)) {
        (Some(left), Some(right)) => Some(combine_values(operation, left as u32, right as u32).into()),
        (left, right) => left.or(right),
    }
}

fn combine_values(operation: LaneRequest, left: u32, right: u32) -> u32 {
    let [left_float, right_float] = [left, right].map(f32::from_bits);
    match (operation.opcode, operation.argument) {
        (Opcode::SimtReduceAdd, FLOAT_TYPE) => (left_float + right_float).to_bits(),
        (Opcode::SimtReduceAdd, _) => left.wrapping_add(right),
        (Opcode::SimtReduceMax, FLOAT_TYPE) => left_float.max(right_float).to_bits(),
        (Opcode::SimtReduceMax, SIGNED_TYPE) => (left as i32).max(right as i32) as u32,
        (Opcode::SimtReduceMax, _) => left.max(right),
        (_, FLOAT_TYPE) => left_float.min(right_float).to_bits(),
        (_, SIGNED_TYPE) => (left as i32).min(right as i32) as u32,
        _ => left.min(right),
    }
}
