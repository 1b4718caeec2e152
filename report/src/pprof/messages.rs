//! The messages of pprof's `profile.proto`, with only the fields that memprof fills in.
//!
//! A field that stands for text holds the text's position in [`PprofProfile::strings`].

use prost::Message;

/// A whole file, or a part of one. Encoded parts that are laid end to end decode as one profile.
#[derive(Message)]
pub struct PprofProfile {
    /// What each of a sample's values counts.
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<PprofValueType>,
    /// The call stacks that have any values.
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<PprofSample>,
    /// The frames of those stacks.
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<PprofLocation>,
    /// The functions of those frames.
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<PprofFunction>,
    /// All the text. The first string must be empty.
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    /// The length of the run.
    #[prost(uint64, tag = "10")]
    pub duration_ns: u64,
    /// The name of the value that pprof shows unless it is asked for another.
    #[prost(uint64, tag = "14")]
    pub default_sample_type: u64,
}

/// The meaning of one of a sample's values.
#[derive(Message)]
pub struct PprofValueType {
    /// What the value is called.
    #[prost(uint64, tag = "1")]
    pub name: u64,
    /// What it is counted in.
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

/// A call stack with its values.
#[derive(Message)]
pub struct PprofSample {
    /// The ids of its frames, innermost first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    /// One value for each of the profile's sample types.
    #[prost(uint64, repeated, tag = "2")]
    pub values: Vec<u64>,
}

/// One frame.
#[derive(Message)]
pub struct PprofLocation {
    /// The number that samples know it by, which is never 0.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Where it is in the source.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<PprofLine>,
}

/// A place in the source.
#[derive(Message)]
pub struct PprofLine {
    /// The id of its function.
    #[prost(uint64, tag = "1")]
    pub function: u64,
    /// Its line number, or 0 if that is not known.
    #[prost(uint64, tag = "2")]
    pub line: u64,
}

/// One function.
#[derive(Message)]
pub struct PprofFunction {
    /// The number that lines know it by, which is never 0.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// What it is called.
    #[prost(uint64, tag = "2")]
    pub name: u64,
    /// The path of its source file.
    #[prost(uint64, tag = "4")]
    pub file: u64,
}
