//! Live beliefs, one per student and skill, updated in constant time.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Belief;

/// A pair of rates by skill and, within a skill, by class.
pub struct Lookup {
    /// The last entry serves every skill that the model lacks.
    by_skill: Vec<[f64; 2]>,
    by_class: Vec<HashMap<String, [f64; 2]>>,
}

impl Lookup {
    pub fn new(by_skill: Vec<[f64; 2]>, classes: Vec<(usize, String, [f64; 2])>) -> Self {
        let mut by_class = vec![HashMap::new(); by_skill.len()];
        for (skill, class, rates) in classes {
            by_class[skill].insert(class, rates);
        }
        Self { by_skill, by_class }
    }

    fn get(&self, skill: usize, class: Option<&str>) -> [f64; 2] {
        let skill = skill.min(self.by_skill.len() - 1);
        let own = self.by_class[skill].get(class.unwrap_or_default());
        *own.unwrap_or(&self.by_skill[skill])
    }
}

/// What a variant's rates depend on, for one answer.
#[derive(Clone, Copy, Default)]
pub struct Classes<'a> {
    pub group: Option<&'a str>,
    pub item: Option<&'a str>,
    pub resource: Option<&'a str>,
}

/// Beliefs go by their skill's name, so they outlast any model.
#[derive(Default)]
pub struct Tracker {
    /// Initial (twice); guess and slip; learn and forget.
    rates: Vec<Lookup>,
    skills: HashMap<Arc<str>, usize>,
    pub students: HashMap<String, HashMap<Arc<str>, Belief>>,
}

impl Tracker {
    /// Of skills with the same name, the last is found.
    pub fn switch(&mut self, skills: Vec<String>, rates: [Lookup; 3]) {
        self.skills = skills.into_iter().map(Arc::from).zip(0..).collect();
        self.rates = rates.into();
    }

    pub fn knows(&self, skill: &str) -> bool {
        self.skills.contains_key(skill)
    }

    /// All students share the model's copy of a name.
    pub fn name(&self, skill: &str) -> Arc<str> {
        (self.skills.get_key_value(skill)).map_or_else(|| skill.into(), |(name, _)| name.clone())
    }

    fn find(&self, student: &str, skill: &str, group: Option<&str>) -> (usize, Belief) {
        let number = self.skills.get(skill).copied().unwrap_or(usize::MAX);
        let stored = self.students.get(student).and_then(|own| own.get(skill));
        let initial = || Belief::new(self.rates[0].get(number, group)[0]);
        (number, stored.copied().unwrap_or_else(initial))
    }

    /// The chance that the skill is known, and that the next answer is right.
    pub fn peek(&self, student: &str, skill: &str, classes: Classes) -> (f64, f64) {
        let (skill, belief) = self.find(student, skill, classes.group);
        (
            belief.known,
            belief.p_correct(self.rates[1].get(skill, classes.item)),
        )
    }

    /// Returns the chance of knowing at the next practice, or `None`, with nothing changed, if
    /// the answer has no chance at all.
    pub fn update(
        &mut self,
        student: &str,
        skill: &str,
        right: Option<bool>,
        classes: Classes,
    ) -> Option<f64> {
        let (number, mut belief) = self.find(student, skill, classes.group);
        if let Some(right) = right {
            belief = belief.observe(right, self.rates[1].get(number, classes.item))?;
        }
        belief = belief.practise(self.rates[2].get(number, classes.resource));
        let name = self.name(skill);
        self.students
            .entry_ref(student)
            .or_default()
            .insert(name, belief);
        Some(belief.known)
    }
}
