//! Who may approve at a gate, and who has. These types are part of the store's format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::{Json, Time, is_default};
use crate::lang::Budget;
use crate::model::{Gate, OWNER, Person, State};

/// They stand in the run's data, its history and its hooks' envelopes.
const LARGEST_FIELDS: usize = 64 << 10;

/// What is known of one asking at a gate that has exclusions, or needs several approvals.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ballot {
    pub(super) expires: Option<Time>,
    /// With the subjects that they were when the run asked, so that giving up an account does not lift an exclusion.
    pub(super) excluded: BTreeSet<Person>,
    pub(super) approvers: Vec<String>,
    /// Those, and all who have acted through them.
    pub(super) spent: BTreeSet<String>,
    pub(super) reason: Option<String>,
    /// As JSON.
    pub(super) fields: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub approved: bool,
    pub by: String,
    pub reason: Option<String>,
    /// The subjects whose votes it uses up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub voters: BTreeSet<String>,
    /// As JSON, once [`Ballot::fields_with`] has settled them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Option<String>,
}

/// Whoever decides.
#[derive(Clone)]
pub struct Voter {
    pub subject: String,
    /// Those who act through the subject, with `--as` or with a token that they have made.
    pub behind: BTreeSet<String>,
    pub is_run: bool,
}

impl Voter {
    pub fn in_person(subject: &str) -> Self {
        Self { subject: subject.into(), behind: BTreeSet::new(), is_run: false }
    }

    /// `owner` can open the store, so nothing could keep it from being anyone.
    pub fn subjects(&self) -> BTreeSet<String> {
        self.behind.iter().filter(|it| *it != OWNER).chain([&self.subject]).cloned().collect()
    }
}

impl Ballot {
    pub fn approvals_needed(&self, gate: &Gate) -> u32 {
        gate.terms.count.saturating_sub(self.approvers.len() as u32).max(1)
    }

    /// As JSON, once the first approver has given them.
    pub fn settled_fields(&self) -> Option<String> {
        self.fields.clone()
    }

    pub fn first_approver(&self) -> Option<&str> {
        self.approvers.first().map(String::as_str)
    }

    /// Why it may not approve, if it may not.
    pub fn check(&self, gate: &Gate, voter: &Voter, state: &State) -> Result<(), String> {
        if voter.is_run && (gate.terms.count > 1 || !self.excluded.is_empty()) {
            return Err("this gate asks for people, and nobody can tell who is behind a run's token".into());
        }
        for subject in voter.subjects() {
            let who =
                if subject == voter.subject { subject.clone() } else { format!("{subject}, who is behind this,") };
            let principal = state.principal(&subject);
            if self.excluded.iter().any(|person| person.is(&subject, principal)) {
                return Err(format!("{who} is excluded from this gate"));
            }
            for person in &self.excluded {
                if let Person::Account { kind, .. } = person
                    && !principal.is_some_and(|it| it.accounts.keys().any(|own| own.eq_ignore_ascii_case(kind)))
                {
                    return Err(format!(
                        "{who} has no {kind} account, and so could be the one whom this gate excludes"
                    ));
                }
            }
            if self.spent.contains(&subject) {
                return Err(format!(
                    "{who} has approved already, and this gate needs {} different people",
                    gate.terms.count
                ));
            }
        }
        Ok(())
    }

    /// The gate's fields once an approver has given these, which a later one may only repeat.
    pub fn fields_with(&self, gate: &Gate, given: &Json) -> Result<Option<String>, String> {
        if given.size() > LARGEST_FIELDS {
            return Err(format!("the fields may come to {LARGEST_FIELDS} bytes"));
        }
        let declared = gate.fields();
        given.node().fields().try_for_each(|(name, _)| declared.named(&name).map(drop))?;
        let Some(settled) = &self.fields else {
            declared.check(given, &Budget::unlimited())?;
            return Ok((!declared.all.is_empty()).then(|| declared.with_defaults(given.clone()).text().into()));
        };
        let before = Json::from_text(settled.clone())?;
        let mut given = given.node().fields();
        match given.find(|(name, value)| before.node().get(name).is_none_or(|it| it.to_value() != value.to_value())) {
            Some((name, _)) => {
                Err(format!("the first approver has set the field {name:?} otherwise; agree to that, or reject"))
            }
            None => Ok(Some(settled.clone())),
        }
    }
}
