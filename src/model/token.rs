//! The shape of bearer tokens: `hw<kind>_<id><proof>`. One shape lets the redactor find them all.

use std::fmt;
use std::str::FromStr;

use subtle::ConstantTimeEq;

use crate::base::Id;

pub const PREFIXES: [&str; 3] = ["hwt_", "hwr_", "hwc_"];
/// What the `kid` of each identity token starts with, so that the redactor knows those too.
pub const KEY_ID_PREFIX: &str = "hookwright-";
/// `{"typ":"JWT","alg":"RS256","kid":"hookwright-` in base64.
pub const IDENTITY_PREFIX: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJSUzI1NiIsImtpZCI6Imhvb2t3cmlnaHQt";
pub const LENGTH: usize = 4 + 16 + 32;

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind {
    Api,
    Run,
    Callback,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: TokenKind,
    /// The token's own id, or that of the run that it belongs to.
    pub id: Id,
    pub proof: u128,
}

impl Token {
    pub fn is(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.id == other.id
            && bool::from(self.proof.to_le_bytes().ct_eq(&other.proof.to_le_bytes()))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{:032x}", PREFIXES[self.kind as usize], self.id, self.proof)
    }
}

impl FromStr for Token {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        if text.len() != LENGTH || !text.bytes().skip(4).all(|byte| byte.is_ascii_hexdigit()) {
            return Err(());
        }
        let mut kinds = [TokenKind::Api, TokenKind::Run, TokenKind::Callback].into_iter();
        Ok(Self {
            kind: kinds.find(|kind| text.starts_with(PREFIXES[*kind as usize])).ok_or(())?,
            id: text[4..20].parse().map_err(drop)?,
            proof: u128::from_str_radix(&text[20..], 16).map_err(drop)?,
        })
    }
}
