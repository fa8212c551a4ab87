//! The chance that a student knows a skill, kept exact through any run of answers.

/// After a long run, the smaller chance is held just below this and the rest is kept in `exponent`.
/// A plain float would reach 0, and no later evidence could then bring it back.
pub const FAINT: f64 = 1e-100;
const BASE: f64 = 1e30;

/// Both chances are carried, because `1 - known` cancels near 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Belief {
    pub known: f64,
    pub unknown: f64,
    /// How many factors of `BASE` the stored `unknown` (if positive) or `known` is too large by.
    pub exponent: i32,
}

impl Belief {
    pub fn new(known: f64) -> Self {
        Self {
            known,
            unknown: 1.0 - known,
            exponent: 0,
        }
    }

    #[inline]
    pub fn p_correct(&self, [guess, slip]: [f64; 2]) -> f64 {
        (self.known * (1.0 - slip) + self.unknown * guess).min(1.0)
    }

    /// Exact where `1 - p_correct` would cancel.
    #[inline]
    pub fn p_wrong(&self, [guess, slip]: [f64; 2]) -> f64 {
        (self.known * slip + self.unknown * (1.0 - guess)).min(1.0)
    }

    /// Bayes' rule; `None` if the answer has no chance at all.
    #[inline]
    pub fn observe(mut self, right: bool, [guess, slip]: [f64; 2]) -> Option<Self> {
        let chances = [[slip, 1.0 - guess], [1.0 - slip, guess]][usize::from(right)];
        self.known *= chances[0];
        self.unknown *= chances[1];
        (self.normalise().0 > 0.0).then_some(self)
    }

    #[inline]
    pub fn practise(self, [learn, forget]: [f64; 2]) -> Self {
        let mut next = Self {
            known: (self.known * (1.0 - forget) + self.unknown * learn).min(1.0),
            unknown: (self.known * forget + self.unknown * (1.0 - learn)).min(1.0),
            exponent: self.exponent,
        };
        next.clear_exponent();
        next
    }

    /// A faint chance can only grow by inflow from the other, beside which its past is nothing.
    #[inline]
    fn clear_exponent(&mut self) {
        if self.exponent != 0 && self.known.min(self.unknown) > FAINT {
            self.exponent = 0;
        }
    }

    /// Scales the chances to sum to 1. Returns their sum, and the logarithm of a further factor.
    #[inline]
    pub fn normalise(&mut self) -> (f64, f64) {
        self.clear_exponent();
        let total = self.known + self.unknown;
        self.known /= total;
        self.unknown /= total;
        let is_ordinary = self.exponent == 0 && self.known.min(self.unknown) >= FAINT / BASE;
        (
            total,
            if is_ordinary {
                0.0
            } else {
                self.shift_exponent()
            },
        )
    }

    fn shift_exponent(&mut self) -> f64 {
        let unknown_is_faint = if self.exponent == 0 {
            self.unknown < self.known
        } else {
            self.exponent > 0
        };
        let (faint, other, sign) = if unknown_is_faint {
            (&mut self.unknown, self.known, 1)
        } else {
            (&mut self.known, self.unknown, -1)
        };
        if other == 0.0 {
            // Only the faint chance is left, so its exponent falls on the likelihood.
            return -f64::from(std::mem::take(&mut self.exponent).abs()) * BASE.ln();
        }
        if *faint == 0.0 {
            self.exponent = 0;
        }
        while *faint > 0.0 && *faint < FAINT / BASE {
            *faint *= BASE;
            self.exponent += sign;
        }
        while self.exponent != 0 && *faint > FAINT {
            *faint /= BASE;
            self.exponent -= sign;
        }
        0.0
    }
}
