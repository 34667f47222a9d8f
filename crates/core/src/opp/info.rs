//! One operator's signature on one SoC: a parsed section of the ops-info ini.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DType, TensorFormat};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpInfo {
    pub op_type: String,
    pub inputs: Vec<TensorInfo>,
    /// An output with the name of an input is that input, modified in place.
    pub outputs: Vec<TensorInfo>,
    pub attrs: Vec<AttrInfo>,
    /// Every other line, in order: `dynamicFormat.flag`, `opFile.value` and so on.
    pub config: IndexMap<String, String>,
}

/// An input or output. Its lists are columns: entry `k` of every tensor is one supported combination.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TensorInfo {
    pub name: String,
    pub param_type: ParamType,
    pub dtypes: Vec<DType>,
    pub formats: Vec<TensorFormat>,
    /// Empty when not set, as are the next two.
    pub unknown_shape_formats: Vec<TensorFormat>,
    /// For each column, the dtype whose binary it uses.
    pub for_bin_dtypes: Vec<DType>,
    pub for_bin_formats: Vec<TensorFormat>,
    pub value_depend: Option<ValueDepend>,
    /// The value with which the runtime initializes an output before the kernel runs, in ini syntax.
    pub init_value: Option<String>,
    pub is_virtual: bool,
    pub shape_depends_on_compute: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParamType {
    #[default]
    Required,
    Optional,
    /// A list of tensors.
    Dynamic,
}

/// Whether the host reads an input's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueDepend {
    Required,
    Optional,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttrInfo {
    pub name: String,
    pub kind: AttrType,
    /// An attribute with a default is optional.
    pub default: Option<AttrValue>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttrType {
    Int,
    Float,
    Bool,
    Str,
    ListInt,
    ListFloat,
    ListBool,
    ListListInt,
}

/// An attribute's value. The attribute's [`AttrType`] determines the element type of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum AttrValue {
    Bool(bool),
    Int(i64),
    #[serde(with = "float")]
    #[schemars(with = "f64")]
    Float(f64),
    Str(String),
    List(Vec<AttrValue>),
}

/// JSON has no number for infinity or NaN, so those are written as `{"float": "-inf"}`.
mod float {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged, deny_unknown_fields)]
    enum FloatRepresentation {
        Number(f64),
        Text { float: String },
    }

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        let representation = if value.is_finite() {
            FloatRepresentation::Number(*value)
        } else {
            FloatRepresentation::Text { float: value.to_string() }
        };
        representation.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        match FloatRepresentation::deserialize(deserializer)? {
            FloatRepresentation::Number(value) => Ok(value),
            FloatRepresentation::Text { float } => float.parse().map_err(serde::de::Error::custom),
        }
    }
}

impl AttrValue {
    /// Converts the value to `kind`, or returns `None` if it has another type. An integer converts to a float.
    pub fn coerce_to(&self, kind: AttrType) -> Option<Self> {
        let coerce_list =
            |items: &[Self], kind| items.iter().map(|item| item.coerce_to(kind)).collect::<Option<_>>().map(Self::List);
        match (kind, self) {
            (AttrType::Float, Self::Int(value)) => Some(Self::Float(*value as f64)),
            (AttrType::Int, Self::Int(_))
            | (AttrType::Float, Self::Float(_))
            | (AttrType::Bool, Self::Bool(_))
            | (AttrType::Str, Self::Str(_)) => Some(self.clone()),
            (AttrType::ListInt, Self::List(items)) => coerce_list(items, AttrType::Int),
            (AttrType::ListFloat, Self::List(items)) => coerce_list(items, AttrType::Float),
            (AttrType::ListBool, Self::List(items)) => coerce_list(items, AttrType::Bool),
            (AttrType::ListListInt, Self::List(items)) => coerce_list(items, AttrType::ListInt),
            _ => None,
        }
    }
}

impl TensorInfo {
    /// Returns the type name and value that initialize the tensor for `dtype`. An `initValue` is an integer, a typed
    /// scalar, or a typed scalar for each dtype.
    pub fn get_initial_value(&self, dtype: DType) -> Option<(Value, Value)> {
        let value: Value = serde_json::from_str(self.init_value.as_ref()?).ok()?;
        if value.is_number() {
            return Some((dtype.name().into(), value));
        }
        let scalar = if value["is_list"] == true { &value[dtype.name()] } else { &value };
        Some((scalar["type"].clone(), scalar["value"].clone()))
    }
}

impl OpInfo {
    /// The stem of the kernel's entry file, and the name of the directory that holds its binaries.
    pub fn get_op_file(&self) -> String {
        self.config.get("opFile.value").cloned().unwrap_or_else(|| to_snake_case(&self.op_type))
    }

    /// The kernel's entry function.
    pub fn get_op_interface(&self) -> String {
        self.config.get("opInterface.value").cloned().unwrap_or_else(|| to_snake_case(&self.op_type))
    }

    /// Inputs, then outputs.
    pub fn iter_tensors(&self) -> impl Iterator<Item = &TensorInfo> {
        self.inputs.iter().chain(&self.outputs)
    }

    /// Returns the number of dtype and format combinations.
    pub fn count_columns(&self) -> usize {
        self.iter_tensors().next().map_or(0, |tensor| tensor.dtypes.len())
    }
}

/// CANN's file name for an operator type: `RopeKVCache3DV2` is `rope_kv_cache3_dv2`.
pub fn to_snake_case(op_type: &str) -> String {
    let letters: Vec<char> = op_type.chars().collect();
    let mut name = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if index > 0 && letter.is_ascii_uppercase() && letters[index - 1] != '_' {
            let starts_word = letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
            if !letters[index - 1].is_ascii_uppercase() || starts_word {
                name.push('_');
            }
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
