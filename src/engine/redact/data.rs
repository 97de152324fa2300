//! Which parts of a value are its data, as against the names of its fields.

use std::borrow::Cow;

use crate::base::Document;

/// Anything shorter turns up in ordinary text by chance.
const SHORTEST: usize = 6;

pub fn is_long_enough(value: &str) -> bool {
    value.chars().nth(SHORTEST - 1).is_some()
}

/// Every string and number, and the keys that are data themselves. The flag is set for a number.
pub fn data_of(document: &Document) -> impl Iterator<Item = (Cow<'_, str>, bool)> {
    document.scalars().filter(|it| !it.is_key || !is_field_name(&it.text)).map(|it| (it.text, it.is_number))
}

/// Whether a key reads like one that a programmer wrote, such as `expires_in`, `SecretAccessKey` or `x509_cert`: a few
/// words, and at most one small number. Redacting those would leave no record readable.
fn is_field_name(key: &str) -> bool {
    const SEPARATORS: [char; 6] = ['_', '-', '.', ' ', '$', ':'];
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for c in key.chars() {
        let starts_word = SEPARATORS.contains(&previous)
            || (c.is_uppercase() && previous.is_lowercase())
            || c.is_numeric() != previous.is_numeric();
        match words.last_mut() {
            _ if SEPARATORS.contains(&c) => {}
            Some(word) if !starts_word => word.push(c),
            _ => words.push(c.into()),
        }
        previous = c;
    }
    let (numbers, words): (Vec<_>, Vec<_>) = words.iter().partition(|word| word.starts_with(char::is_numeric));
    let letters: usize = words.iter().map(|word| word.len()).sum();
    let is_wordlike = |word: &&String| word.len() <= 14 && word.chars().all(char::is_alphabetic);
    !is_long_enough(key)
        || (numbers.len() <= 1
            && numbers.iter().all(|number| number.len() <= 3)
            && words.len() <= 4
            && words.iter().all(is_wordlike)
            && letters * 2 >= words.len() * 5)
}
