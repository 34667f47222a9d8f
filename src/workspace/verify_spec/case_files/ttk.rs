//! TTK's CSV files: one row for each case, with Python literals in the cells.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use omni_core::opp::TensorInfo;
use serde_json::Value;

use super::LocatedCase;
use super::builder::{CaseBuilder, as_items, parse_number};
use super::literal::parse_literal;
use crate::workspace::operator::SocVariant;
use crate::workspace::verify_spec::number::InputNumber;
use crate::workspace::verify_spec::table::{CaseSpec, VerifySpec};

/// The columns that determine a case.
const READ_COLUMNS: &str = "testcase_name op_name api_name is_enabled attributes input_data_ranges input_shapes \
    input_dtypes output_shapes tensor_view_shapes tensor_dtypes manual_input_binaries manual_tensor_binaries";

/// The bounds that replace `None` in a range that has one other bound.
const DEFAULT_BOUNDS: [i64; 2] = [-2, 2];

/// The non-empty cells of a row, by column name.
struct CaseRow<'a>(HashMap<&'a str, &'a str>);

pub fn parse_cases(text: &str, file_stem: &str, spec: &VerifySpec, variant: &SocVariant) -> Result<Vec<LocatedCase>> {
    // Spreadsheets in some locales separate cells with semicolons or tabs. A column's name contains no separator.
    let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes());
    let columns: csv::StringRecord = reader.headers()?.iter().map(str::to_lowercase).collect();
    check_columns(&columns)?;
    let mut cases = Vec::new();
    for (row_index, record) in reader.records().enumerate() {
        let record = record?;
        let location = format!("row {}", row_index + 2);
        ensure!(
            record.iter().skip(columns.len()).all(str::is_empty),
            "{location} has {} cells, but the header has {}; put a cell that contains commas in double quotes",
            record.len(),
            columns.len()
        );
        let row = CaseRow(columns.iter().zip(&record).filter(|(_, cell)| !cell.is_empty()).collect());
        if !row.0.is_empty() {
            let default_name = format!("{file_stem}-{}", row_index + 1);
            let builder = CaseBuilder::new(row.0.get("testcase_name").copied().unwrap_or(&default_name), spec, variant);
            let case = row.build_case(builder).with_context(|| location.clone())?;
            cases.extend(case.map(|case| (location, case)));
        }
    }
    Ok(cases)
}

fn check_columns(columns: &csv::StringRecord) -> Result<()> {
    ensure!(
        columns.iter().any(|column| ["input_shapes", "tensor_view_shapes"].contains(&column)),
        "the first row must be a header with the column `input_shapes` or `tensor_view_shapes`"
    );
    // TTK has many other columns, so only a near miss is refused.
    for expected_column in READ_COLUMNS.split_whitespace() {
        let is_similar = |column: &&str| strsim::damerau_levenshtein(column, expected_column) <= 1;
        match Vec::from_iter(columns.iter().filter(is_similar))[..] {
            [column] if column != expected_column => {
                bail!("unknown column `{column}`; did you mean `{expected_column}`?")
            }
            [_, _, ..] => bail!("the header has the column `{expected_column}` more than once"),
            _ => {}
        }
    }
    Ok(())
}

impl CaseRow<'_> {
    /// Null for an empty cell.
    fn parse_cell(&self, column: &str) -> Result<Value> {
        self.0.get(column).map_or(Ok(Value::Null), |cell| parse_literal(cell).with_context(|| format!("`{column}`")))
    }

    /// `None` if the case is disabled, or belongs to another operator.
    fn build_case(&self, mut builder: CaseBuilder) -> Result<Option<CaseSpec>> {
        let is_enabled = match self.parse_cell("is_enabled")? {
            Value::Null => true,
            value => parse_number(&value).context("`is_enabled`")?.to_f64() != 0.0,
        };
        let operator_name = self.0.get("op_name").or(self.0.get("api_name"));
        if !is_enabled || operator_name.is_some_and(|name| !builder.matches_operator(name)) {
            return Ok(None);
        }
        for column in ["manual_input_binaries", "manual_tensor_binaries"] {
            let has_no_file = as_items(&self.parse_cell(column)?).iter().all(Value::is_null);
            ensure!(has_no_file, "`{column}` is not supported; let the reference supply these inputs");
        }
        let info = &builder.variant.info;
        let lists_outputs = if self.0.contains_key("tensor_view_shapes") {
            let tensors = builder.list_aclnn_tensors();
            self.read_tensors(&mut builder, &tensors, "tensor_view_shapes", "tensor_dtypes")?;
            true
        } else {
            self.read_tensors(&mut builder, &Vec::from_iter(&info.inputs), "input_shapes", "input_dtypes")?;
            // The cell may also name a rule of inference, such as `ELEWISE`.
            let lists_outputs = self.0.get("output_shapes").is_some_and(|cell| cell.starts_with(['(', '[']));
            if lists_outputs {
                self.read_tensors(&mut builder, &Vec::from_iter(&info.outputs), "output_shapes", "output_dtypes")?;
            }
            lists_outputs
        };
        match self.parse_cell("attributes")? {
            Value::Null => {}
            Value::Object(attributes) => {
                attributes.iter().try_for_each(|(name, value)| builder.set_attribute(name, value))?
            }
            value => bail!("`attributes` must be a dictionary, but is `{value}`"),
        }
        builder.build_case(lists_outputs).map(Some)
    }

    fn read_tensors<'a>(
        &self,
        builder: &mut CaseBuilder<'a>,
        tensors: &[&'a TensorInfo],
        shape_column: &str,
        dtype_column: &str,
    ) -> Result<()> {
        let Value::Array(shapes) = self.parse_cell(shape_column)? else {
            bail!("`{shape_column}` must be a tuple of shapes")
        };
        ensure!(
            shapes.len() == tensors.len(),
            "`{shape_column}` has {} shapes, but the operator has {}: {}",
            shapes.len(),
            tensors.len(),
            Vec::from_iter(tensors.iter().map(|tensor| tensor.name.as_str())).join(", ")
        );
        let dtypes = self.parse_cell(dtype_column)?;
        let ranges = if shape_column == "output_shapes" { Value::Null } else { self.parse_cell("input_data_ranges")? };
        // A cell of `(low, high)` is one range, not two.
        let ranges = if as_items(&ranges).iter().any(Value::is_array) { ranges } else { vec![ranges].into() };
        for (index, (tensor, shape)) in tensors.iter().zip(&shapes).enumerate() {
            let dtype = as_items(get_broadcast_item(&dtypes, index)).first().and_then(Value::as_str);
            builder.set_tensor(tensor, shape, dtype)?;
            let range = get_broadcast_item(&ranges, index);
            // A tensor list has one fill, that of its first tensor.
            let range = as_items(range.get(0).filter(|first_range| first_range.is_array()).unwrap_or(range));
            if !shape.is_null() && !range.iter().all(Value::is_null) {
                let parse_bound = |(index, bound): (usize, &Value)| match DEFAULT_BOUNDS.get(index) {
                    Some(default_bound) if bound.is_null() => Ok(InputNumber::Integer(*default_bound)),
                    _ => parse_number(bound).context("`input_data_ranges`"),
                };
                builder
                    .set_range(&tensor.name, &range.iter().enumerate().map(parse_bound).collect::<Result<Vec<_>>>()?);
            }
        }
        Ok(())
    }
}

/// The item at `index` of a tuple whose last item applies to all later tensors.
fn get_broadcast_item(tuple: &Value, index: usize) -> &Value {
    as_items(tuple).get(index).or(as_items(tuple).last()).unwrap_or(&Value::Null)
}
