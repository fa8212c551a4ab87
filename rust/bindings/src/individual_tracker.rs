//! The tracker of individual tracing: labels in, one student's state updated.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use knowstate_core::NO_ANSWER;
use knowstate_core::individual::{self, Memory, Model, Moment, Part, Practice, Stored, Student};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::InputError;
use crate::individual::{Individual, Log};
use crate::jobs::run;
use crate::tracker::{outcome, text};

type Given<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// Times since 1970 show their unit by their size. Smaller numbers are seconds.
#[pyfunction]
pub fn ticks_per_second(time: f64) -> f64 {
    [1e9, 1e6, 1e3]
        .into_iter()
        .find(|ticks| time.abs() >= 1e8 * ticks)
        .unwrap_or(1.0)
}

fn seconds(time: &Bound<'_, PyAny>) -> PyResult<f64> {
    let seconds = time
        .extract::<f64>()
        .map(|ticks| ticks / ticks_per_second(ticks))
        .or_else(|_| {
            if time.hasattr("total_seconds")? {
                return time.call_method0("total_seconds")?.extract();
            }
            let stamp = time
                .py()
                .import("pandas")?
                .call_method1("Timestamp", (time,))?;
            stamp.call_method0("timestamp")?.extract()
        });
    let problem = || InputError::new_err(format!("time is {time:?}; use a datetime or seconds"));
    seconds
        .ok()
        .filter(|seconds| seconds.is_finite())
        .ok_or_else(problem)
}

#[derive(FromPyObject, IntoPyObject)]
pub struct SkillState {
    skill: u32,
    unknown: Stored,
    counts: [u32; 2],
    answers: u32,
    seconds: Option<f64>,
}

/// Skills and items are positions among the tracker's labels.
#[derive(FromPyObject, IntoPyObject)]
pub struct StudentState {
    student: String,
    weights: Stored,
    answers: u32,
    seconds: Option<f64>,
    last: f32,
    form: f32,
    hasty_errors: f32,
    skills: Vec<SkillState>,
    items: Vec<(u32, [u32; 2])>,
}

#[derive(IntoPyObject)]
pub struct State {
    skills: Vec<String>,
    items: Vec<String>,
    students: Vec<StudentState>,
}

impl StudentState {
    fn of((name, student): (&String, &Student)) -> Self {
        let Memory {
            answers,
            seconds,
            last,
            form,
            hasty_errors,
            ..
        } = student.memory;
        let of_skill = |(
            &skill,
            &Practice {
                slot,
                counts,
                answers,
                seconds,
            },
        )| SkillState {
            skill,
            unknown: student.unknown[slot as usize],
            counts,
            answers,
            seconds,
        };
        let mut skills: Vec<_> = student.memory.skills.iter().map(of_skill).collect();
        let mut items: Vec<_> = student
            .memory
            .items
            .iter()
            .map(|(&item, &counts)| (item, counts))
            .collect();
        skills.sort_by_key(|own| own.skill);
        items.sort();
        Self {
            student: name.clone(),
            weights: student.weights,
            answers,
            seconds,
            last,
            form,
            hasty_errors,
            skills,
            items,
        }
    }

    fn unpack(self) -> (String, Student) {
        let Self {
            student,
            weights,
            answers,
            seconds,
            last,
            form,
            hasty_errors,
            skills,
            items,
        } = self;
        let practice = |(
            &SkillState {
                skill,
                counts,
                answers,
                seconds,
                ..
            },
            slot,
        )| {
            (
                skill,
                Practice {
                    slot,
                    counts,
                    answers,
                    seconds,
                },
            )
        };
        let memory = Memory {
            answers,
            seconds,
            last,
            form,
            hasty_errors,
            skills: skills.iter().zip(0..).map(practice).collect(),
            items: items.into_iter().collect(),
        };
        (
            student,
            Student {
                memory,
                weights,
                unknown: skills.iter().map(|own| own.unknown).collect(),
            },
        )
    }
}

/// The model's labels, then any new ones.
struct Labels(HashMap<String, u32>);

impl Labels {
    fn find(&self, label: &str) -> u32 {
        self.0.get(label).copied().unwrap_or(u32::MAX)
    }

    fn add(&mut self, label: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0
            .get(label)
            .copied()
            .unwrap_or_else(|| *self.0.entry(label.into()).or_insert(next))
    }

    fn in_order(&self) -> Vec<String> {
        let mut labels: Vec<_> = self.0.keys().cloned().collect();
        labels.sort_by_key(|label| self.0[label]);
        labels
    }
}

struct Tracked {
    skills: Labels,
    items: Labels,
    students: HashMap<String, Student>,
}

#[pyclass(frozen, subclass, module = "knowstate._core")]
pub struct IndividualTracker {
    model: Arc<Model>,
    features: Vec<String>,
    has_items: bool,
    tracked: Mutex<Tracked>,
}

impl IndividualTracker {
    /// No Python code runs while this is held, so it cannot deadlock with the GIL.
    fn lock(&self) -> MutexGuard<'_, Tracked> {
        self.tracked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn given(&self, features: Given) -> PyResult<Vec<f32>> {
        let value = |name: &String| {
            let value = features
                .and_then(|features| features.get_item(name).ok()?.extract::<Option<f32>>().ok());
            let problem = || {
                InputError::new_err(format!(
                    "features must map {name:?} to a number, or to None"
                ))
            };
            Ok(value
                .ok_or_else(problem)?
                .filter(|value| value.is_finite())
                .unwrap_or(f32::NAN))
        };
        self.features.iter().map(value).collect()
    }

    fn item(&self, item: Given) -> PyResult<Option<String>> {
        let label = item.filter(|_| self.has_items).map(text).transpose()?;
        Ok(label.filter(|label| !label.is_empty()).map(Into::into))
    }

    fn peek<T>(&self, student: &str, look: impl FnOnce(&Tracked, &Student) -> T) -> T {
        let tracked = self.lock();
        look(
            &tracked,
            tracked
                .students
                .get(student)
                .unwrap_or(&Student::new(&self.model)),
        )
    }
}

#[pymethods]
impl IndividualTracker {
    #[new]
    fn new(
        model: &Individual,
        skills: Vec<String>,
        items: Vec<String>,
        features: Vec<String>,
    ) -> Self {
        let has_items = !items.is_empty();
        let [skills, items] =
            [skills, items].map(|labels| Labels(labels.into_iter().zip(0..).collect()));
        Self {
            model: model.0.clone(),
            features,
            has_items,
            tracked: Mutex::new(Tracked {
                skills,
                items,
                students: HashMap::new(),
            }),
        }
    }

    /// Records an answer, and returns the chance that the skill is known at the next practice.
    ///
    /// For an answer on several skills, pass their list, and get the least of those chances. `time`
    /// is a datetime or a number as in a log, and `features` maps the model's own to their values.
    #[pyo3(signature = (student, skill, correct, *, item=None, time=None, features=None))]
    fn update(
        &self,
        student: &Bound<'_, PyAny>,
        skill: &Bound<'_, PyAny>,
        correct: &Bound<'_, PyAny>,
        item: Given,
        time: Given,
        features: Given,
    ) -> PyResult<f32> {
        let is_list = skill.is_instance_of::<PyList>() || skill.is_instance_of::<PyTuple>();
        let listed = if is_list {
            skill.extract()?
        } else {
            vec![skill.clone()]
        };
        let skills = listed.iter().map(text).collect::<PyResult<Vec<_>>>()?;
        if skills.is_empty() || skills.iter().any(|skill| skill.is_empty()) {
            return Err(InputError::new_err("an answer needs a skill"));
        }
        let (name, item, given) = (text(student)?, self.item(item)?, self.given(features)?);
        let (correct, seconds) = (
            outcome(correct)?.map_or(NO_ANSWER, Into::into),
            time.map(seconds).transpose()?,
        );

        let tracked = &mut *self.lock();
        let skills: Vec<u32> = skills
            .iter()
            .map(|skill| tracked.skills.add(skill))
            .collect();
        let now = Moment {
            item: item.map(|item| tracked.items.add(&item)),
            seconds,
        };
        let student = tracked
            .students
            .entry(name.into())
            .or_insert_with(|| Student::new(&self.model));
        student.answer(
            &self.model,
            skills.iter().map(|&skill| Part {
                skill,
                correct,
                given: &given,
            }),
            now,
            drop,
        );
        Ok(skills
            .iter()
            .map(|&skill| student.mastery(&self.model, skill).1)
            .fold(1.0, f32::min))
    }

    /// The chance that the student knows the skill, if it were practised next.
    fn mastery(&self, student: &Bound<'_, PyAny>, skill: &Bound<'_, PyAny>) -> PyResult<f32> {
        let skill = text(skill)?;
        Ok(self.peek(&text(student)?, |tracked, student| {
            student.mastery(&self.model, tracked.skills.find(&skill)).1
        }))
    }

    /// The chance that the student's next answer is right.
    #[pyo3(signature = (student, skill, *, item=None, time=None, features=None))]
    fn p_correct(
        &self,
        student: &Bound<'_, PyAny>,
        skill: &Bound<'_, PyAny>,
        item: Given,
        time: Given,
        features: Given,
    ) -> PyResult<f32> {
        let (skill, item, given, seconds) = (
            text(skill)?,
            self.item(item)?,
            self.given(features)?,
            time.map(seconds).transpose()?,
        );
        Ok(self.peek(&text(student)?, |tracked, student| {
            let part = Part {
                skill: tracked.skills.find(&skill),
                correct: NO_ANSWER,
                given: &given,
            };
            student
                .forecast(
                    &self.model,
                    part,
                    Moment {
                        item: item.map(|item| tracked.items.find(&item)),
                        seconds,
                    },
                )
                .right
        }))
    }

    fn _start_after(&self, py: Python<'_>, log: Log<'_>, names: Vec<String>) -> PyResult<()> {
        let log = log.unpack();
        let students = run(py, |watch| {
            individual::students_after(&self.model, &log, watch)
        })?;
        self.lock().students = names.into_iter().zip(students).collect();
        Ok(())
    }

    fn _state(&self) -> State {
        let tracked = self.lock();
        let mut students: Vec<_> = tracked.students.iter().map(StudentState::of).collect();
        students.sort_by(|a, b| a.student.cmp(&b.student));
        State {
            skills: tracked.skills.in_order(),
            items: tracked.items.in_order(),
            students,
        }
    }

    fn _restore(&self, students: Vec<StudentState>) {
        self.lock().students = students.into_iter().map(StudentState::unpack).collect();
    }
}
