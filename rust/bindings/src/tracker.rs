//! The tracker's hot methods are here, and not in Python, to answer within a microsecond.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use knowstate_core::bkt::{self, Belief, Classes, Lookup};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyList, PySet, PyString};

use crate::InputError;

type Table = (Vec<[f64; 2]>, Vec<(usize, String, [f64; 2])>);
/// By skill: the chances of known and unknown, and the exponent of the smaller.
type Beliefs = BTreeMap<String, (f64, f64, i32)>;
pub type Given<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// The text by which a label is matched, by the same rule as in a table.
pub fn text<'a>(label: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, str>> {
    if let Ok(text) = label.cast::<PyString>() {
        return Ok(knowstate_text::canonical(text.to_str()?));
    }
    if label.is_instance_of::<PyList>() || label.is_instance_of::<PySet>() {
        return Err(InputError::new_err(format!(
            "{label:?} is no single label; for an answer with several skills, update each"
        )));
    }
    match label.extract::<i64>() {
        Ok(number) if !label.is_instance_of::<PyBool>() => Ok(number.to_string().into()),
        _ => {
            let labels = label.py().import("knowstate.base.labels")?;
            Ok(labels
                .call_method1("text_of", (label,))?
                .extract::<String>()?
                .into())
        }
    }
}

pub fn outcome(correct: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
    if correct.is_none() {
        return Ok(None);
    }
    match correct.extract::<f64>() {
        Ok(1.0) => Ok(Some(true)),
        Ok(0.0) => Ok(Some(false)),
        Ok(value) if value == -1.0 || value.is_nan() => Ok(None),
        Err(_) if text(correct)?.is_empty() => Ok(None),
        _ => Err(InputError::new_err(format!(
            "correct is {correct:?}; use 1 or True, 0 or False, or None for no answer"
        ))),
    }
}

#[pyclass(frozen, subclass, module = "knowstate._core")]
pub struct Tracker(Mutex<bkt::Tracker>);

impl Tracker {
    /// No Python code runs while this is held, so it cannot deadlock with the GIL.
    fn lock(&self) -> MutexGuard<'_, bkt::Tracker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(
        &self,
        labels: [&Bound<'_, PyAny>; 2],
        classes: [Given; 3],
        work: impl FnOnce(&mut bkt::Tracker, &str, &str, Classes) -> T,
    ) -> PyResult<T> {
        let (student, skill) = (text(labels[0])?, text(labels[1])?);
        if skill.contains("~~") && !self.lock().knows(&skill) {
            return Err(InputError::new_err(format!(
                "{skill:?} joins several skills; use each by itself"
            )));
        }
        let [group, item, resource] = classes.map(|class| class.map(text).transpose());
        let (group, item, resource) = (group?, item?, resource?);
        let classes = Classes {
            group: group.as_deref(),
            item: item.as_deref(),
            resource: resource.as_deref(),
        };
        Ok(work(&mut self.lock(), &student, &skill, classes))
    }
}

#[pymethods]
impl Tracker {
    #[new]
    fn new(skills: Vec<String>, tables: [Table; 3]) -> Self {
        let tracker = Self(Mutex::default());
        tracker._switch(skills, tables);
        tracker
    }

    fn _switch(&self, skills: Vec<String>, tables: [Table; 3]) {
        let rates = tables.map(|(by_skill, classes)| Lookup::new(by_skill, classes));
        self.lock().switch(skills, rates);
    }

    /// Records an answer, and returns the chance that the skill is known at the next practice.
    ///
    /// `item`, `resource` and `group` are the row's values in the columns that the model's
    /// `guess_slip_by`, `learn_by` and `initial_by` name.
    #[pyo3(signature = (student, skill, correct, *, item=None, resource=None, group=None))]
    fn update(
        &self,
        student: &Bound<'_, PyAny>,
        skill: &Bound<'_, PyAny>,
        correct: &Bound<'_, PyAny>,
        item: Given,
        resource: Given,
        group: Given,
    ) -> PyResult<f64> {
        let right = outcome(correct)?;
        let known = self.with(
            [student, skill],
            [group, item, resource],
            |tracker, student, skill, classes| tracker.update(student, skill, right, classes),
        )?;
        known.ok_or_else(|| InputError::new_err(format!("the rates of skill {skill:?} make this answer of student {student:?} impossible; keep rates above 0 and below 1")))
    }

    /// The chance that the student knows the skill now.
    #[pyo3(signature = (student, skill, *, group=None))]
    fn mastery(
        &self,
        student: &Bound<'_, PyAny>,
        skill: &Bound<'_, PyAny>,
        group: Given,
    ) -> PyResult<f64> {
        self.with(
            [student, skill],
            [group, None, None],
            |tracker, student, skill, classes| tracker.peek(student, skill, classes).0,
        )
    }

    /// The chance that the student's next answer is right.
    #[pyo3(signature = (student, skill, *, item=None, group=None))]
    fn p_correct(
        &self,
        student: &Bound<'_, PyAny>,
        skill: &Bound<'_, PyAny>,
        item: Given,
        group: Given,
    ) -> PyResult<f64> {
        self.with(
            [student, skill],
            [group, item, None],
            |tracker, student, skill, classes| tracker.peek(student, skill, classes).1,
        )
    }

    /// Forgets a student, if there is one.
    fn remove(&self, student: &Bound<'_, PyAny>) -> PyResult<()> {
        let student = text(student)?;
        self.lock().students.remove(&*student);
        Ok(())
    }

    fn _students(&self) -> Vec<String> {
        self.lock().students.keys().cloned().collect()
    }

    fn _export(&self, student: &Bound<'_, PyAny>) -> PyResult<Beliefs> {
        let (student, tracker) = (text(student)?, self.lock());
        let beliefs = tracker.students.get(&*student).into_iter().flatten();
        Ok(beliefs
            .map(|(skill, own)| (skill.to_string(), (own.known, own.unknown, own.exponent)))
            .collect())
    }

    fn _restore(&self, student: &Bound<'_, PyAny>, beliefs: Beliefs) -> PyResult<()> {
        let (student, mut tracker) = (text(student)?, self.lock());
        let beliefs = beliefs
            .into_iter()
            .map(|(skill, (known, unknown, exponent))| {
                (
                    tracker.name(&knowstate_text::canonical(&skill)),
                    Belief {
                        known,
                        unknown,
                        exponent,
                    },
                )
            })
            .collect();
        tracker.students.insert(student.into(), beliefs);
        Ok(())
    }
}
