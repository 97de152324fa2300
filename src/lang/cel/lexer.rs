//! An expression's text to tokens.

use std::ops::Range;

use super::Flaw;
use super::ast::Constant;

/// Longer ones come before their prefixes.
const SIGNS: [&str; 24] = [
    "&&", "||", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A field's name in backticks.
    Quoted(&'a str),
    /// Without its sign, since the lowest is out of range until it has that.
    Int(u64),
    Constant(Constant),
    Sign(&'static str),
    End,
}

/// The last is [`Token::End`].
pub fn tokens(source: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Flaw> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(c) = source[at..].chars().next() {
        let rest = &source[at..];
        if c.is_ascii_whitespace() || rest.starts_with("//") {
            at += if c == '/' { rest.find('\n').unwrap_or(rest.len()) } else { 1 };
            continue;
        }
        let (token, length) = token(rest).map_err(|problem| Flaw::new(at..at + c.len_utf8(), problem))?;
        tokens.push((token, at..at + length));
        at += length;
    }
    tokens.push((Token::End, at..at));
    Ok(tokens)
}

/// The length of the expression that `text` starts with: up to the first `}` that closes nothing of its own.
pub fn extent(text: &str) -> usize {
    let (mut at, mut depth) = (0, 0);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        at += match c {
            '}' if depth == 0 => return at,
            '{' | '}' => {
                depth += if c == '{' { 1 } else { -1 };
                1
            }
            '/' if rest.starts_with("//") => rest
                .char_indices()
                .find(|(at, c)| *c == '\n' || rest[*at..].starts_with("}}"))
                .map_or(rest.len(), |(at, _)| at),
            _ => match Quotes::at(rest) {
                // The lexer will say that it is not closed.
                Some(quotes) => match quotes.length(rest) {
                    Some(length) => length,
                    None => return at + rest.find("}}").unwrap_or(rest.len()),
                },
                None => word_length(rest).max(c.len_utf8()),
            },
        };
    }
    at
}

fn word_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

fn token(text: &str) -> Result<(Token<'_>, usize), String> {
    if let Some(quotes) = Quotes::at(text) {
        let length = quotes.length(text).ok_or("this quote is not closed")?;
        let content = &text[quotes.prefix + quotes.mark.len()..length - quotes.mark.len()];
        return Ok((Token::Constant(quotes.decode(&content.replace("$${", "${"))?), length));
    }
    if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        return number(text);
    }
    if let length @ 1.. = word_length(text) {
        return Ok((Token::Word(&text[..length]), length));
    }
    if let Some((name, _)) = text.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
        return Ok((Token::Quoted(name), name.len() + 2));
    }
    if let Some(sign) = SIGNS.into_iter().find(|sign| text.starts_with(sign)) {
        return Ok((Token::Sign(sign), sign.len()));
    }
    Err(match text.chars().next().unwrap_or_default() {
        '$' => "a $ path cannot stand inside CEL; write payload.a for $.a, or start with it, as in not $.draft".into(),
        '=' => "= is not an operator; did you mean \"==\"?".into(),
        '&' => "& is not an operator; did you mean \"&&\"?".into(),
        '|' => "| is not an operator; write || for or, and a.?b.orValue(1) for a default".into(),
        c @ ('“' | '”' | '‘' | '’' | '„') => format!("{c} is not a quote; write ' or \""),
        c if c.is_alphabetic() => format!("a name cannot hold {c:?}; write such a key as a['…']"),
        c => format!("{c:?} has no meaning here"),
    })
}

fn number(text: &str) -> Result<(Token<'_>, usize), String> {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let (start, radix) = if is_hex { (2, 16) } else { (0, 10) };
    let digits_from = |from: usize| from + text[from..].chars().take_while(|c| c.is_digit(radix)).count();
    let whole = digits_from(start);
    let mut end = whole;
    for marks in [&["."][..], &["e", "e+", "e-", "E", "E+", "E-"]].into_iter().filter(|_| !is_hex) {
        let after = marks.iter().filter(|mark| text[end..].starts_with(**mark)).map(|mark| end + mark.len());
        end = after.filter(|after| digits_from(*after) > *after).map(digits_from).next().unwrap_or(end);
    }
    let too_large = "this number is too large";
    match (end > whole, &text[end..end + word_length(&text[end..])]) {
        (true, "") => {
            let number = text[..end].parse().ok().filter(|number: &f64| number.is_finite()).ok_or(too_large)?;
            Ok((Token::Constant(Constant::Double(number)), end))
        }
        (false, suffix @ ("" | "u" | "U")) if end > start => {
            let number = u64::from_str_radix(&text[start..end], radix).map_err(|_| too_large)?;
            let token = if suffix.is_empty() { Token::Int(number) } else { Token::Constant(Constant::Uint(number)) };
            Ok((token, end + suffix.len()))
        }
        (_, suffix) => {
            let word = &text[..end + suffix.len()];
            Err(format!("{word} is not a number; write a duration as duration('90s'), and such a key as a['…']"))
        }
    }
}

/// How a string or bytes literal begins.
struct Quotes {
    prefix: usize,
    mark: &'static str,
    is_raw: bool,
    is_bytes: bool,
}

impl Quotes {
    fn at(text: &str) -> Option<Self> {
        let is_bytes = text.starts_with(['b', 'B']);
        let is_raw = text[usize::from(is_bytes)..].starts_with(['r', 'R']);
        let prefix = usize::from(is_bytes) + usize::from(is_raw);
        let mark = ["'''", "\"\"\"", "'", "\""].into_iter().find(|mark| text[prefix..].starts_with(mark))?;
        Some(Self { prefix, mark, is_raw, is_bytes })
    }

    /// Of the whole literal. YAML turns `\n` in double quotes into a line break, so any literal may hold one.
    fn length(&self, text: &str) -> Option<usize> {
        let (bytes, mut at) = (text.as_bytes(), self.prefix + self.mark.len());
        while !bytes.get(at..)?.starts_with(self.mark.as_bytes()) {
            at += if *bytes.get(at)? == b'\\' && !self.is_raw { 2 } else { 1 };
        }
        Some(at + self.mark.len())
    }

    fn decode(&self, mut rest: &str) -> Result<Constant, String> {
        let mut bytes = Vec::new();
        while let Some((plain, escape)) = rest.split_once('\\').filter(|_| !self.is_raw) {
            bytes.extend(plain.as_bytes());
            let (code, length) = escaped(escape).ok_or_else(|| {
                let letter = escape.chars().next().unwrap_or_default();
                format!("\\{letter} is not a valid escape; double the backslash, or put r before the quote")
            })?;
            match (u8::try_from(code), char::from_u32(code)) {
                (Ok(byte), _) if self.is_bytes && !escape.starts_with(['u', 'U']) => bytes.push(byte),
                (_, Some(c)) if !self.is_bytes => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => return Err(format!("\\{} cannot stand in this literal", &escape[..length])),
            }
            rest = &escape[length..];
        }
        bytes.extend(rest.as_bytes());
        Ok(match self.is_bytes {
            true => Constant::Bytes(bytes.into()),
            false => Constant::String(String::from_utf8_lossy(&bytes).into()),
        })
    }
}

/// What follows a backslash: the code that it stands for, and its length.
fn escaped(text: &str) -> Option<(u32, usize)> {
    let digits = |range: Range<usize>, radix| {
        let digits = text.get(range.clone()).filter(|digits| !digits.starts_with('+'))?;
        Some((u32::from_str_radix(digits, radix).ok()?, range.end))
    };
    match text.chars().next()? {
        'x' | 'X' => digits(1..3, 16),
        'u' => digits(1..5, 16),
        'U' => digits(1..9, 16),
        '0'..='3' => digits(0..3, 8),
        c @ ('\\' | '?' | '"' | '\'' | '`') => Some((c.into(), 1)),
        c => "abtnvfr".find(c).map(|position| (7 + position as u32, 1)),
    }
}
