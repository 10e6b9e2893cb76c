//! Telling the user, on standard error, how work is going.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar that shows only on a terminal, and goes away when dropped.
pub struct Progress {
    bar: ProgressBar,
    is_shown: bool,
}

impl Progress {
    pub fn new(unit: &str, total: Option<u64>) -> Self {
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                format!("{{bar:30}} {{pos}}/{{len}} {unit}, {{eta}} left"),
            ),
            None => (ProgressBar::no_length(), format!("{{spinner}} {{pos}} {unit}")),
        };
        let style = ProgressStyle::with_template(&template)
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        Self { is_shown: !bar.is_hidden(), bar }
    }

    pub fn advance(&self, done: u64) {
        // A hidden bar would still read the clock.
        if self.is_shown {
            self.bar.inc(done);
        }
    }
}

pub fn warn(warning: impl std::fmt::Display) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(
        std::io::stderr(),
        "warning: {}",
        crate::support::escape::terminal(&warning.to_string())
    );
}

/// As [`warn`], for what one command may come upon several times.
pub fn warn_once(warning: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone()) {
        warn(warning);
    }
}
