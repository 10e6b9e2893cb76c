//! A table of text, and its forms for terminals, Markdown and LaTeX.

use unicode_width::UnicodeWidthStr;

use crate::support::escape;

/// A value, with a second line in smaller print if it has one.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub main: String,
    pub below: String,
    /// What the cell says, for formats that can draw it.
    pub rate: Option<crate::analyze::metrics::Rate>,
}

impl<T: std::fmt::Display> From<T> for Cell {
    fn from(main: T) -> Self {
        Self { main: main.to_string(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(
        title: impl Into<String>,
        columns: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        Self {
            title: title.into(),
            columns: columns.iter().map(|name| (*name).into()).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    pub fn to_text(&self) -> String {
        let safe = |text: &String| escape::terminal(text).into_owned();
        let mut lines: Vec<Vec<String>> = vec![self.columns.iter().map(safe).collect()];
        for row in &self.rows {
            lines.push(row.iter().map(|cell| safe(&cell.main)).collect());
            if row.iter().any(|cell| !cell.below.is_empty()) {
                lines.push(row.iter().map(|cell| safe(&cell.below)).collect());
            }
        }
        let widths: Vec<usize> = (0..self.columns.len())
            .map(|i| lines.iter().map(|line| line[i].width()).max().unwrap_or(0))
            .collect();
        let padded = |line: &Vec<String>| {
            let cells: String = line
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())))
                .collect();
            format!("{}\n", cells.trim_end())
        };
        let title = (!self.title.is_empty()).then(|| format!("{}\n", safe(&self.title)));
        title.into_iter().chain(lines.iter().map(padded)).collect()
    }

    pub fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let cell = |cell: &Cell| escape::markdown(format!("{} {}", cell.main, cell.below).trim());
        let head = line(self.columns.iter().map(|name| escape::markdown(name)).collect())
            + &line(vec!["---".into(); self.columns.len()]);
        let body: String =
            self.rows.iter().map(|row| line(row.iter().map(cell).collect())).collect();
        format!("## {}\n\n{head}{body}", escape::markdown(&self.title))
    }

    pub fn to_latex(&self) -> String {
        // The empty group keeps a leading `[` or `*` from being read as part of the `\\` before it.
        let line = |cells: Vec<&String>| {
            format!(
                "{{}}{} \\\\\n",
                cells.iter().map(|cell| escape::latex(cell)).collect::<Vec<_>>().join(" & ")
            )
        };
        let row = |row: &Vec<Cell>| {
            let below = row
                .iter()
                .any(|cell| !cell.below.is_empty())
                .then(|| line(row.iter().map(|cell| &cell.below).collect()));
            line(row.iter().map(|cell| &cell.main).collect()) + &below.unwrap_or_default()
        };
        format!(
            "\\begin{{longtable}}{{{}}}\n\\caption{{{}}} \\\\\n\\toprule\n{}\\midrule\n\\endhead\n{}\\bottomrule\n\\end{{longtable}}\n",
            "l".repeat(self.columns.len()),
            escape::latex(&self.title),
            line(self.columns.iter().collect()),
            self.rows.iter().map(row).collect::<String>(),
        )
    }
}
