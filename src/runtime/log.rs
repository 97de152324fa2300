//! Where the log goes. A commit can end a hundred runs, and a write for each line would hold up the next.

use std::cell::RefCell;
use std::io::{self, Write};

thread_local! {
    static HELD: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

/// Standard error.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        HELD.with_borrow_mut(|held| match held {
            Some(lines) => lines.write(line),
            None => io::stderr().write_all(line).map(|()| line.len()),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes all that `action` logs on this thread at once, when it ends.
pub(super) fn in_one_write(action: impl FnOnce()) {
    HELD.set(Some(Vec::new()));
    action();
    // There is nowhere left to report a failure to log.
    let _ = io::stderr().write_all(&HELD.take().unwrap_or_default());
}
