//! The numerical core of knowstate. It knows no Python and no labels: everything is an index.
//!
//! Two models, [`blim`] and [`bkt`], each supply an E-step and a simulator. They share one
//! driver ([`em`]), one rule for rates ([`rates`]) and one runner for replicates ([`replicates`]).

pub mod bkt;
pub mod blim;
pub mod em;
mod gram;
pub mod individual;
pub mod posterior;
mod products;
pub mod rates;
pub mod replicates;
pub mod scores;
pub mod search;
pub mod sets;
pub mod simd;
pub mod structure;
mod watch;

pub use watch::Watch;

/// Why a job gave up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    Cancelled,
    /// A structure grew past the limit that the caller set.
    TooManyStates,
}

pub type Result<T> = std::result::Result<T, Error>;

/// 1 is right, 0 is wrong and -1 is no answer.
pub type Answer = i8;
pub const NO_ANSWER: Answer = -1;
