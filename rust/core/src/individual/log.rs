//! A log as each student's answers in order.

use crate::bkt::Histories;
use crate::{Answer, Result, Watch};

/// An entry per row. A skill or item past the model's last is one that it lacks.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    pub student: &'a [u32],
    pub skill: &'a [u32],
    pub correct: &'a [Answer],
    /// Negative for none.
    pub item: Option<&'a [i32]>,
    pub order: Option<&'a [i64]>,
    /// The same for the rows of one answer, which `order` keeps together.
    pub answer_number: Option<&'a [i64]>,
    pub seconds: Option<&'a [f64]>,
    /// Rows x the user's features; NaN where unknown.
    pub given: &'a [f32],
}

/// What the rows of one answer share.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub item: Option<u32>,
    pub seconds: Option<f64>,
}

impl Log<'_> {
    pub(super) fn students(&self, watch: &Watch) -> Result<Histories> {
        Histories::new(
            self.student,
            &vec![0; self.student.len()],
            self.order,
            1,
            watch,
        )
    }

    pub(super) fn moment(&self, row: u32) -> Moment {
        Moment {
            item: self
                .item
                .and_then(|items| items[row as usize].try_into().ok()),
            seconds: self.seconds.map(|seconds| seconds[row as usize]),
        }
    }

    pub(super) fn given_at(&self, row: u32) -> &[f32] {
        let width = self.given.len() / self.student.len();
        &self.given[row as usize * width..][..width]
    }

    /// A student's rows, by answer.
    pub(super) fn answers<'r>(&self, rows: &'r [u32]) -> impl Iterator<Item = &'r [u32]> {
        rows.chunk_by(|&a, &b| {
            self.answer_number
                .is_some_and(|number| number[a as usize] == number[b as usize])
        })
    }
}
