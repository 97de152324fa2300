//! "Did you mean", for names that are nearly right.

/// The candidate that the word is most likely a misspelling of. A workflow may also be meant that is in another namespace.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 260;
    let word = (word.len() <= LONGEST_NAME).then(|| word.to_lowercase())?;
    let distance = |candidate: &str| {
        let names = word.split_once('/').zip(candidate.split_once('/'));
        let elsewhere = names.and_then(|((_, name), (_, other))| edits(name, other)).map(|edits| edits * 2);
        edits(&word, candidate).into_iter().chain(elsewhere).min()
    };
    candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate))).min().map(|(_, found)| found)
}

/// `None` if they are too many for a slip.
fn edits(lowercase: &str, candidate: &str) -> Option<usize> {
    let tolerance = lowercase.len().div_ceil(3);
    let is_comparable = candidate.len().abs_diff(lowercase.len()) <= tolerance;
    is_comparable
        .then(|| strsim::osa_distance(lowercase, &candidate.to_lowercase()))
        .filter(|edits| *edits <= tolerance)
}

/// `; did you mean "…"?` if one of the candidates is close to the word, and nothing otherwise.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates).map(|candidate| format!("; did you mean {candidate:?}?")).unwrap_or_default()
}

/// The message for a word that is not one of `known`, with the nearest one or the whole list as a hint.
pub fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let mut hint = suggestion(word, known.iter().copied());
    if hint.is_empty() {
        hint = format!("; use one of {}", known.join(", "));
    }
    format!("unknown {what} {word:?}{hint}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workflow_is_found_in_another_namespace_even_if_it_is_misspelt() {
        assert_eq!(nearest("default/ofboard", ["it/offboard", "it/page"]), Some("it/offboard"));
        assert_eq!(nearest("default/ofboard", ["a/offboard", "default/offboard"]), Some("default/offboard"));
        assert_eq!(nearest("default/build", ["default/built", "ops/build"]), Some("ops/build"));
        assert_eq!(nearest("default/build", ["ops/page"]), None);
    }
}
