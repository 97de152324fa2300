//! Text for a terminal. Whatever is put in stays text: control characters are shown, never obeyed.

use std::fmt::{Display, Write as _};
use std::io::{ErrorKind, Write};
use std::sync::OnceLock;

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};
use anstyle::Style;

use crate::base::{Time, is_deceptive};
use crate::model::RunStatus;

pub mod style {
    use anstyle::{AnsiColor, Style};

    pub const PLAIN: Style = Style::new();
    pub const STRONG: Style = Style::new().bold();
    pub const DIM: Style = Style::new().dimmed();
    pub const GOOD: Style = AnsiColor::Green.on_default();
    pub const NOTE: Style = AnsiColor::Yellow.on_default();
    pub const BAD: Style = AnsiColor::Red.on_default();
    pub const LIVE: Style = AnsiColor::Cyan.on_default();
    pub const ERROR: Style = BAD.bold();
}

/// A table's cell.
pub type Cell = (Style, String);

pub fn cell(text: impl Display) -> Cell {
    (style::PLAIN, text.to_string())
}

pub fn optional(text: Option<impl Display>) -> Cell {
    text.map_or((style::DIM, "-".into()), cell)
}

pub fn status_style(status: RunStatus) -> Style {
    match status {
        RunStatus::Completed => style::GOOD,
        RunStatus::Failed => style::BAD,
        RunStatus::Running => style::LIVE,
        RunStatus::Paused | RunStatus::Queued => style::NOTE,
        RunStatus::Cancelled => style::DIM,
    }
}

pub fn moment(time: Time) -> String {
    time.in_utc().strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}

pub fn harmless(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut safe, c| {
        if is_deceptive(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
        safe
    })
}

/// Why a result could not be written, so that `export > file` on a full disk does not pass for a success.
pub static LOST_OUTPUT: OnceLock<std::io::Error> = OnceLock::new();

/// A reader that has gone away, as `head` does, is no reason to fail.
pub fn print_raw(text: &str) {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => drop(LOST_OUTPUT.set(cause)),
        _ => {}
    }
}

#[derive(Default)]
pub struct Screen(String);

impl Screen {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn styled(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", harmless(&text.to_string()));
        self
    }

    pub fn text(&mut self, text: impl Display) -> &mut Self {
        self.styled(style::PLAIN, text)
    }

    /// For what another renderer has already styled and made harmless.
    pub fn rendered(&mut self, text: &str) -> &mut Self {
        self.0.push_str(text);
        self
    }

    pub fn end(&mut self) -> &mut Self {
        self.rendered("\n")
    }

    pub fn line(&mut self, text: impl Display) -> &mut Self {
        self.text(text).end()
    }

    pub fn lines(&mut self, text: &str) -> &mut Self {
        text.lines().fold(self, Self::line)
    }

    pub fn field(&mut self, label: &str, (style, value): Cell) -> &mut Self {
        self.styled(style::DIM, format_args!("{label:<14}")).styled(style, value).end()
    }

    /// Prints `if_empty` instead of a header with no rows.
    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: impl Iterator<Item = [Cell; N]>, if_empty: &str) {
        let rows = rows.map(|row| row.map(|(style, text)| (style, harmless(&text))));
        let rows: Vec<[Cell; N]> =
            std::iter::once(header.map(|title| (style::DIM, title.into()))).chain(rows).collect();
        if rows.len() == 1 {
            self.line(if_empty);
            return;
        }
        let widths: [usize; N] =
            std::array::from_fn(|at| rows.iter().map(|row| row[at].1.chars().count()).max().unwrap_or(0));
        for row in rows {
            for (at, (style, text)) in row.into_iter().enumerate() {
                let padding = if at + 1 == N { 0 } else { widths[at] + 2 - text.chars().count() };
                self.styled(style, text).rendered(&" ".repeat(padding));
            }
            self.end();
        }
    }

    /// Colour follows the terminal and `NO_COLOR`.
    pub fn to_stdout(&self) {
        // Taking the colour out on the way would make a system call for each line.
        match AutoStream::choice(&std::io::stdout()) {
            ColorChoice::Never => print_raw(&strip_str(&self.0).to_string()),
            _ => print_raw(&self.0),
        }
    }

    pub fn to_stderr(&self) {
        let _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

pub fn warn(text: impl Display) {
    Screen::new().styled(style::NOTE.bold(), "warning").text(": ").line(text).to_stderr();
}
