//! What is remembered of a student's earlier answers, and the features that it gives.

use hashbrown::HashMap;

use super::log::Moment;
use super::model::sign_of;
use crate::{Answer, NO_ANSWER};

pub const FEATURES: [&str; 11] = [
    "answers since the skill",
    "time since the skill",
    "time since the last answer",
    "haste",
    "recent hasty errors",
    "right answers to the item",
    "wrong answers to the item",
    "right answers on the skill",
    "wrong answers on the skill",
    "last answer",
    "recent form",
];
/// Haste is 1 for an answer that follows the last at once, and falls by e in so many seconds.
const HASTE: f32 = 20.0;
/// The weights of the newest answer in recent form, and in recent hasty errors.
const RECENCY: (f32, f32) = (0.3, 0.1);

/// Wrong and right answers.
type Counts = [u32; 2];

/// A student's practice of one skill.
#[derive(Clone, Copy, Default)]
pub struct Practice {
    /// Skills are numbered as the student comes to them.
    pub slot: u32,
    pub counts: Counts,
    /// When it was last practised: after how many answers, and at what time.
    pub answers: u32,
    pub seconds: Option<f64>,
}

#[derive(Clone, Default)]
pub struct Memory {
    pub answers: u32,
    pub seconds: Option<f64>,
    /// 1 for right and -1 for wrong; and a fading mean of that.
    pub last: f32,
    pub form: f32,
    pub hasty_errors: f32,
    pub skills: HashMap<u32, Practice>,
    pub items: HashMap<u32, Counts>,
}

/// `ln(1 + x)`, the same on every platform.
fn damped(amount: f32) -> f32 {
    if amount > 0.0 {
        libm::logf(1.0 + amount)
    } else {
        0.0
    }
}

fn count(counts: &mut Counts, correct: Answer) {
    if correct != NO_ANSWER {
        counts[correct as usize] = counts[correct as usize].saturating_add(1);
    }
}

fn elapsed(then: Option<f64>, now: Moment) -> Option<f32> {
    Some((now.seconds? - then?).max(0.0) as f32)
}

impl Memory {
    /// The last answer's haste, and the hasty errors with it. Only the next row's time shows them.
    fn haste(&self, now: Moment) -> Option<[f32; 2]> {
        let haste = libm::expf(-(elapsed(self.seconds, now)? / HASTE).min(30.0));
        let error = if self.last < 0.0 { haste } else { 0.0 };
        Some([
            haste,
            self.hasty_errors + RECENCY.1 * (error - self.hasty_errors),
        ])
    }

    /// In the order of `FEATURES`; NaN where one does not apply.
    pub(super) fn features(&self, skill: u32, now: Moment) -> [f32; FEATURES.len()] {
        let since = |then: Option<f64>| elapsed(then, now).map_or(f32::NAN, damped);
        let sizes =
            |counts: Option<Counts>| counts.unwrap_or_default().map(|count| damped(count as f32));
        let practice = self.skills.get(&skill);
        let [haste, hasty_errors] = self.haste(now).unwrap_or([f32::NAN; 2]);
        let [item_wrong, item_right] = now
            .item
            .map_or([f32::NAN; 2], |item| sizes(self.items.get(&item).copied()));
        let [skill_wrong, skill_right] = sizes(practice.map(|last| last.counts));
        [
            practice.map_or(f32::NAN, |last| {
                damped(self.answers.saturating_sub(last.answers) as f32)
            }),
            since(practice.and_then(|last| last.seconds)),
            since(self.seconds),
            haste,
            hasty_errors,
            item_right,
            item_wrong,
            skill_right,
            skill_wrong,
            self.last,
            self.form,
        ]
    }

    /// Notes a practice within the present answer, and returns the skill's slot.
    pub(super) fn practise(&mut self, skill: u32, now: Moment, correct: Answer) -> usize {
        let first = Practice {
            slot: self.skills.len() as u32,
            ..Practice::default()
        };
        let practice = self.skills.entry(skill).or_insert(first);
        (practice.answers, practice.seconds) = (self.answers.saturating_add(1), now.seconds);
        count(&mut practice.counts, correct);
        practice.slot as usize
    }

    /// Ends the present answer.
    pub(super) fn close(&mut self, now: Moment, correct: Answer) {
        self.hasty_errors = self
            .haste(now)
            .map_or(self.hasty_errors, |[_, errors]| errors);
        (self.answers, self.seconds, self.last) = (
            self.answers.saturating_add(1),
            now.seconds,
            sign_of(correct),
        );
        self.form += RECENCY.0 * (self.last - self.form);
        if let Some(item) = now.item {
            count(self.items.entry(item).or_default(), correct);
        }
    }
}
