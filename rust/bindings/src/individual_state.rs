//! The students of an individual tracker, and one student's state by the labels of its parts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use knowstate_core::individual::{Memory, Model, Practice, Stored, Student};
use pyo3::prelude::*;

#[derive(FromPyObject, IntoPyObject)]
pub struct SkillState {
    unknown: Stored,
    counts: [u32; 2],
    answers: u32,
    seconds: Option<f64>,
}

#[derive(FromPyObject, IntoPyObject)]
pub struct State {
    weights: Stored,
    answers: u32,
    seconds: Option<f64>,
    last: f32,
    form: f32,
    hasty_errors: f32,
    skills: BTreeMap<String, SkillState>,
    items: BTreeMap<String, [u32; 2]>,
}

/// The model's labels, then any new ones.
pub struct Labels(IndexSet<String>);

impl Labels {
    pub fn find(&self, label: &str) -> u32 {
        self.0.get_index_of(label).map_or(u32::MAX, |at| at as u32)
    }

    pub fn add(&mut self, label: &str) -> u32 {
        (self.0.get_index_of(label)).unwrap_or_else(|| self.0.insert_full(label.into()).0) as u32
    }

    fn get(&self, number: u32) -> String {
        self.0[number as usize].clone()
    }
}

pub struct Tracked {
    pub model: Arc<Model>,
    pub features: Arc<[String]>,
    pub skills: Labels,
    pub items: Labels,
    pub students: HashMap<String, Student>,
}

impl Tracked {
    pub fn new(model: Arc<Model>, [skills, items, features]: [Vec<String>; 3]) -> Self {
        let [skills, items] = [skills, items].map(|labels| Labels(labels.into_iter().collect()));
        Self {
            model,
            features: features.into(),
            skills,
            items,
            students: HashMap::new(),
        }
    }

    pub fn peek<T>(&self, student: &str, look: impl FnOnce(&Student) -> T) -> T {
        look(
            self.students
                .get(student)
                .unwrap_or(&Student::new(&self.model)),
        )
    }

    pub fn export(
        &self,
        Student {
            memory,
            weights,
            unknown,
        }: &Student,
    ) -> State {
        let of_skill = |(&skill, own): (&u32, &Practice)| {
            let Practice {
                slot,
                counts,
                answers,
                seconds,
            } = *own;
            (
                self.skills.get(skill),
                SkillState {
                    unknown: unknown[slot as usize],
                    counts,
                    answers,
                    seconds,
                },
            )
        };
        State {
            weights: *weights,
            answers: memory.answers,
            seconds: memory.seconds,
            last: memory.last,
            form: memory.form,
            hasty_errors: memory.hasty_errors,
            skills: memory.skills.iter().map(of_skill).collect(),
            items: memory
                .items
                .iter()
                .map(|(&item, &counts)| (self.items.get(item), counts))
                .collect(),
        }
    }

    pub fn restore(&mut self, student: String, state: State) {
        let of_skill = |((skill, own), slot): ((&String, &SkillState), u32)| {
            let SkillState {
                counts,
                answers,
                seconds,
                ..
            } = *own;
            (
                self.skills.add(skill),
                Practice {
                    slot,
                    counts,
                    answers,
                    seconds,
                },
            )
        };
        let memory = Memory {
            answers: state.answers,
            seconds: state.seconds,
            last: state.last,
            form: state.form,
            hasty_errors: state.hasty_errors,
            skills: state.skills.iter().zip(0..).map(of_skill).collect(),
            items: state
                .items
                .iter()
                .map(|(item, &counts)| (self.items.add(item), counts))
                .collect(),
        };
        let unknown = state.skills.values().map(|own| own.unknown).collect();
        self.students.insert(
            student,
            Student {
                memory,
                weights: state.weights,
                unknown,
            },
        );
    }
}
