//! The tracker of individual tracing: labels in, one student's state updated.

use std::sync::{Mutex, MutexGuard, PoisonError};

use knowstate_core::NO_ANSWER;
use knowstate_core::individual::{self, Moment, Part, Student};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::InputError;
use crate::individual::{Individual, Log};
use crate::individual_state::{State, Tracked};
use crate::jobs::run;
use crate::tracker::{Given, outcome, text};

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

#[pyclass(frozen, subclass, module = "knowstate._core")]
pub struct IndividualTracker(Mutex<Tracked>);

impl IndividualTracker {
    /// No Python code runs while this is held, so it cannot deadlock with the GIL.
    fn lock(&self) -> MutexGuard<'_, Tracked> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
        let names = self.lock().features.clone();
        names.iter().map(value).collect()
    }

    fn item(&self, item: Given) -> PyResult<Option<String>> {
        let label = item
            .filter(|_| self.lock().model.has_items())
            .map(text)
            .transpose()?;
        Ok(label.filter(|label| !label.is_empty()).map(Into::into))
    }
}

#[pymethods]
impl IndividualTracker {
    /// `labels` are the skills, the items and the user's features.
    #[new]
    fn new(model: &Individual, labels: [Vec<String>; 3]) -> Self {
        Self(Mutex::new(Tracked::new(model.0.clone(), labels)))
    }

    fn _switch(&self, model: &Individual, labels: [Vec<String>; 3]) {
        let (mut newer, mut tracked) = (Tracked::new(model.0.clone(), labels), self.lock());
        for (name, student) in &tracked.students {
            newer.restore(name.clone(), tracked.export(student));
        }
        *tracked = newer;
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
            .or_insert_with(|| Student::new(&tracked.model));
        student.answer(
            &tracked.model,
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
            .map(|&skill| student.mastery(&tracked.model, skill).1)
            .fold(1.0, f32::min))
    }

    /// The chance that the student knows the skill, if it were practised next.
    fn mastery(&self, student: &Bound<'_, PyAny>, skill: &Bound<'_, PyAny>) -> PyResult<f32> {
        let (student, skill, tracked) = (text(student)?, text(skill)?, self.lock());
        Ok(tracked.peek(&student, |student| {
            student
                .mastery(&tracked.model, tracked.skills.find(&skill))
                .1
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
        let (student, tracked) = (text(student)?, self.lock());
        let part = Part {
            skill: tracked.skills.find(&skill),
            correct: NO_ANSWER,
            given: &given,
        };
        let now = Moment {
            item: item.map(|item| tracked.items.find(&item)),
            seconds,
        };
        Ok(tracked.peek(&student, |student| {
            student.forecast(&tracked.model, part, now).right
        }))
    }

    /// Forgets a student, if there is one.
    fn remove(&self, student: &Bound<'_, PyAny>) -> PyResult<()> {
        let student = text(student)?;
        self.lock().students.remove(&*student);
        Ok(())
    }

    /// `labels` are the log's students, and the skills and items that the model lacks.
    fn _start_after(&self, py: Python<'_>, log: Log<'_>, labels: [Vec<String>; 3]) -> PyResult<()> {
        let (log, model, [names, skills, items]) =
            (log.unpack(), self.lock().model.clone(), labels);
        let students = run(py, |watch| individual::students_after(&model, &log, watch))?;
        let mut tracked = self.lock();
        for skill in skills {
            tracked.skills.add(&skill);
        }
        for item in items {
            tracked.items.add(&item);
        }
        tracked.students = names.into_iter().zip(students).collect();
        Ok(())
    }

    fn _students(&self) -> Vec<String> {
        self.lock().students.keys().cloned().collect()
    }

    fn _export(&self, student: &Bound<'_, PyAny>) -> PyResult<State> {
        let (student, tracked) = (text(student)?, self.lock());
        Ok(tracked.peek(&student, |student| tracked.export(student)))
    }

    fn _restore(&self, student: &Bound<'_, PyAny>, state: State) -> PyResult<()> {
        let student = text(student)?;
        self.lock().restore(student.into(), state);
        Ok(())
    }
}
