//! Releases and repositories, end to end.

mod amendment;
mod bisect;
mod ca_store;
mod changes;
mod channels;
mod client;
mod download;
mod faults;
mod fixture;
mod formats;
mod http;
mod key_roles;
mod mirror;
mod monitoring;
mod nightly;
mod origin;
mod policy;
mod retention;
mod rotation;
mod s3;
mod serve;
mod wheels;
