//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password on the first line that matches. An error says why a file that exists is passed over.
pub fn find(file: &Path, wanted: [&str; 4]) -> Result<Option<Vec<u8>>, String> {
    let Ok(metadata) = file.metadata() else { return Ok(None) };
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(format!("{} is not used, since others have access to it; give it mode 0600", file.display()));
    }
    let text = std::fs::read(file).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
    let lines = text.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    Ok(lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).find_map(|line| password_on(line, wanted)))
}

fn password_on(mut line: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    for wanted in wanted {
        let (value, rest) = field(line);
        line = rest.filter(|_| line.starts_with(b"*:") || value == wanted.as_bytes())?;
    }
    Some(field(line).0)
}

/// The first field without its escapes, and what follows its colon.
fn field(mut line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut value = Vec::new();
    loop {
        match line {
            [] => return (value, None),
            [b':', rest @ ..] => return (value, Some(rest)),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                value.push(*byte);
                line = rest;
            }
        }
    }
}
