//! Live beliefs, one per student and skill, updated in constant time.

use hashbrown::{DefaultHashBuilder, HashMap};
use indexmap::{IndexMap, IndexSet};

use super::Belief;

type Names = IndexSet<String, DefaultHashBuilder>;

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

pub struct Tracker {
    /// Initial (twice); guess and slip; learn and forget.
    rates: [Lookup; 3],
    /// The model's skills, then any others that have been met.
    skills: Names,
    students: Names,
    beliefs: IndexMap<(u32, u32), Belief, DefaultHashBuilder>,
}

fn intern(names: &mut Names, name: &str) -> u32 {
    (names.get_index_of(name)).unwrap_or_else(|| names.insert_full(name.to_owned()).0) as u32
}

impl Tracker {
    pub fn new(skills: Vec<String>, rates: [Lookup; 3]) -> Self {
        Self {
            rates,
            skills: skills.into_iter().collect(),
            students: Names::default(),
            beliefs: IndexMap::default(),
        }
    }

    pub fn knows(&self, skill: &str) -> bool {
        self.skills.contains(skill)
    }

    fn find(&self, student: &str, skill: &str, group: Option<&str>) -> (usize, Belief) {
        let skill = self.skills.get_index_of(skill).unwrap_or(self.skills.len());
        let stored = (self.students.get_index_of(student))
            .and_then(|student| self.beliefs.get(&(student as u32, skill as u32)));
        (
            skill,
            stored
                .copied()
                .unwrap_or_else(|| Belief::new(self.rates[0].get(skill, group)[0])),
        )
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
        self.set(student, skill, belief);
        Some(belief.known)
    }

    pub fn set(&mut self, student: &str, skill: &str, belief: Belief) {
        let key = (
            intern(&mut self.students, student),
            intern(&mut self.skills, skill),
        );
        self.beliefs.insert(key, belief);
    }

    /// Student, skill and belief, in order of first appearance.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, Belief)> {
        (self.beliefs.iter()).map(|(&(student, skill), &belief)| {
            (
                &*self.students[student as usize],
                &*self.skills[skill as usize],
                belief,
            )
        })
    }
}
