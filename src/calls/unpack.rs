//! Undoes the content encodings of what others send, which can be a thousand times its packed size.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

/// Each layer can swell to the limit, so their number bounds the work.
const MOST_LAYERS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("it is too large")]
    TooLarge,
    #[error("its Content-Encoding is not one of gzip, deflate, br and zstd, or up to {MOST_LAYERS} of them")]
    Unknown,
    #[error("it is not valid {0}: {1}")]
    Damaged(String, std::io::Error),
}

/// After an error, `bytes` has as much as could be unpacked.
pub fn unpack(headers: &HeaderMap, bytes: &mut Vec<u8>, max_bytes: usize) -> Result<(), UnpackError> {
    let lists = headers.get_all(CONTENT_ENCODING).iter().map(|list| list.to_str().unwrap_or("?"));
    let codings = lists.flat_map(|list| list.split(',')).map(|coding| coding.trim().to_ascii_lowercase());
    let codings: Vec<String> = codings.filter(|coding| !matches!(&**coding, "" | "identity")).collect();
    if codings.len() > MOST_LAYERS {
        return Err(UnpackError::Unknown);
    }
    codings.iter().rev().try_for_each(|coding| undo(coding, bytes, max_bytes))
}

pub fn undo(coding: &str, bytes: &mut Vec<u8>, max_bytes: usize) -> Result<(), UnpackError> {
    let damaged = |cause| UnpackError::Damaged(coding.into(), cause);
    let packed = std::mem::take(bytes);
    let decoder: Box<dyn Read> = match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&*packed)),
        "deflate" => Box::new(ZlibDecoder::new(&*packed)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(&*packed, 8192)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(&*packed).map_err(damaged)?),
        _ => return Err(UnpackError::Unknown),
    };
    let length = decoder.take((max_bytes as u64).saturating_add(1)).read_to_end(bytes).map_err(damaged)?;
    if length > max_bytes { Err(UnpackError::TooLarge) } else { Ok(()) }
}
