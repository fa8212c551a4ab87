//! Cells and labels from users' files, with no idea what they mean.

pub mod cells;
mod labels;
mod sheets;

pub use labels::canonical;
pub use sheets::sheets;
