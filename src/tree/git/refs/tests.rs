use super::{Reference, candidates};
use crate::base::testing::fuzz;
use crate::tree::testing::access;

#[test]
fn fuzzed_names_never_become_other_refspecs() {
    fuzz(4000, &["main", "refs/pull/1/head", "v1.2", "HEAD", &"0123456789".repeat(4)], |name| {
        let Ok(candidates) = candidates(Some(name), &access()) else { return false };
        assert!(candidates.iter().all(|it| Reference::is_valid_name(it) && it.ends_with(name)));
        assert!(!name.contains([':', '*', '^', ' ', '\n']) && !name.contains(".."));
        true
    });
}
