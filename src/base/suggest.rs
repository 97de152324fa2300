//! "Did you mean", for names that are nearly right.

/// The candidate that the word is most likely a misspelling of. A workflow of the same name in another namespace is
/// nearest of all.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 260;
    let (lowercase, tolerance) = ((word.len() <= LONGEST_NAME).then(|| word.to_lowercase())?, word.len().div_ceil(3));
    let name = word.find('/').map(|slash| &word[slash..]);
    let distance = |candidate: &str| match name {
        Some(name) if candidate.ends_with(name) => Some(0),
        _ if candidate.len().abs_diff(word.len()) > tolerance => None,
        _ => Some(strsim::osa_distance(&lowercase, &candidate.to_lowercase())).filter(|edits| *edits <= tolerance),
    };
    candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate))).min().map(|(_, found)| found)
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
