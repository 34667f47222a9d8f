//! Digests, files, errors, child processes, SoC and CANN types, and CANN's file formats.

pub mod aclnn;
pub mod cpp;
pub mod digest;
pub mod error;
pub mod files;
pub mod home;
pub mod opp;
pub mod process;
pub mod redact;
pub mod retry;
pub mod target;

/// Makes serde store a type as its `Display` text and read it back with `FromStr`.
#[macro_export]
macro_rules! string_serde {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Formats `number` with `noun`, pluralized: `1 kernel`, `3 kernels`.
pub fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
