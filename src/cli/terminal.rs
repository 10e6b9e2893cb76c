//! Warnings and progress bars, on standard error.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::support::escape;
use crate::{Observer, Progress};

pub struct Terminal {
    shows_bars: bool,
    /// The bar of the stage that is under way. It goes away when it is dropped.
    bar: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    pub fn new() -> Self {
        Self { shows_bars: std::io::stderr().is_terminal(), bar: Mutex::default() }
    }
}

impl Observer for Terminal {
    fn warning(&self, text: &str) {
        // With standard error closed there is nobody to tell.
        let _ = writeln!(std::io::stderr(), "warning: {}", escape::terminal(text));
    }

    fn progress(&self, progress: &Progress) {
        if !self.shows_bars {
            return;
        }
        let mut bar = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
        if progress.is_over {
            *bar = None;
        } else {
            bar.get_or_insert_with(|| new_bar(progress)).set_position(progress.done);
        }
    }
}

fn new_bar(&Progress { unit, total, .. }: &Progress) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), format!("{{bar:30}} {{pos}}/{{len}} {unit}, {{eta}} left"))
        }
        None => (ProgressBar::no_length(), format!("{{spinner}} {{pos}} {unit}")),
    };
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
