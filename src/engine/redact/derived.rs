//! What expressions compute from sensitive values and secrets, which is then sensitive itself.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use super::data::{data_of, is_long_enough};
use super::known::{CONFINED, Known, RESULT, SECRET, is_telling};
use super::spellings::of_any_length;
use super::{Redactor, Sensitive};
use crate::base::{Json, from_json};
use crate::lang::{Budget, Marks, Taint};

/// A placeholder with a shorter value, such as 1, is more likely to equal a sensitive one by chance than to be it.
const SHORTEST_TELLING: usize = 3;

/// Those that the run does not know yet, each with the marks of what it was made from.
#[derive(Clone, Default)]
pub struct Derived(RefCell<BTreeMap<String, Marks>>);

impl Derived {
    /// The form in which it waits for the run to learn it. `None` if it is empty.
    pub fn to_json(&self) -> Option<Json> {
        Some(self.0.borrow()).filter(|values| !values.is_empty()).map(|values| Json::of(&Vec::from_iter(&*values)))
    }

    pub fn add_json(&self, text: &str) -> Result<(), String> {
        let values: Vec<(String, Marks)> = from_json(text)?;
        values.into_iter().for_each(|(value, marks)| self.add(value, marks));
        Ok(())
    }

    fn add(&self, value: String, marks: Marks) {
        *self.0.borrow_mut().entry(value).or_default() |= marks;
    }
}

impl Sensitive {
    pub fn learn_derived(&mut self, derived: &Derived, budget: &Budget) -> Result<(), String> {
        let values = derived.0.borrow();
        if values.is_empty() {
            return Ok(());
        }
        let bytes = values.keys().map(String::len).sum();
        self.change(bytes, budget, |draft| values.iter().for_each(|(value, marks)| draft.mark(value, *marks)))
    }
}

struct Watch<'a> {
    redactor: &'a Redactor,
    sensitive: &'a Sensitive,
    /// Read only by an expression that computes something.
    known: OnceCell<Option<Known>>,
    derived: &'a Derived,
    budget: &'a Budget,
}

impl Redactor {
    pub fn taint<'a>(
        &'a self,
        sensitive: &'a Sensitive,
        derived: &'a Derived,
        budget: &'a Budget,
    ) -> Box<dyn Taint + 'a> {
        Box::new(Watch { redactor: self, sensitive, known: OnceCell::new(), derived, budget })
    }
}

impl Watch<'_> {
    fn known(&self) -> Option<&Known> {
        self.known.get_or_init(|| self.sensitive.known(self.budget)).as_ref()
    }
}

impl Taint for Watch<'_> {
    fn marks(&self, text: &str, is_number: bool) -> Marks {
        let has_secret = self.redactor.automaton.finds_any(text) && self.redactor.text(text) != text;
        self.known().map_or(0, |known| known.marks_within(text, is_number)) | if has_secret { SECRET } else { 0 }
    }

    fn marks_lost_in_text(&self, text: &str) -> Marks {
        if is_long_enough(text) {
            return 0;
        }
        let known = if text.len() < SHORTEST_TELLING { 0 } else { self.marks(text, false) };
        known | self.derived.0.borrow().get(text).copied().unwrap_or(0)
    }

    fn knows_numbers(&self) -> bool {
        !self.sensitive.is_empty()
    }

    fn derive(&self, text: &str, marks: Marks) {
        let marks = RESULT | if is_telling(text) { marks } else { marks & !CONFINED };
        if marks & !self.known().map_or(0, |known| known.marks(text)) != 0 {
            self.derived.add(text.into(), marks);
        }
    }
}

impl Known {
    /// The sensitive values that a placeholder has given, by themselves or as JSON, which are too short to be found again
    /// in the text around it. Each is in all its spellings.
    pub fn short_values_in(&self, given: &str) -> Vec<String> {
        let json = given.starts_with(['{', '[']).then(|| Json::from_text(given.to_owned()).ok()).flatten();
        let parts = json.map(|json| Vec::from_iter(data_of(&json.flattened()).map(|(part, _)| part.into_owned())));
        let is_lost = |it: &String| it.len() >= SHORTEST_TELLING && !is_long_enough(it) && self.marks(it) != 0;
        let lost = parts.into_iter().flatten().chain([given.to_owned()]).filter(is_lost);
        lost.flat_map(|value| of_any_length(&value)).collect()
    }
}
