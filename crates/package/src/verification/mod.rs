//! The verification record, and the one verdict that is derived from it.

mod derived;
mod record;
mod report;
mod verdict;
mod withdrawal;

pub use derived::{DERIVED_LABEL, DerivedCaseRecord, DerivedRecord};
pub use record::{
    BenchProtocol, BinaryRecord, CaseRecord, ComparisonRule, DeviceInfo, ExecutionCost, INTERPRETER_NOTE, Measurement,
    OperatorRecord, OutputRecord, RECORD_SUFFIX, VerificationBackend, VerificationOptions, VerificationRecord,
    describe_uncompared_output,
};
pub use verdict::{OperatorVerdict, VerificationVerdict, decide_verdict};
