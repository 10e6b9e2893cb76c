//! Whole reports in each format.

use std::io::Write;

use super::{LongTable, Report};
use crate::analyze::metrics::Metric;
use crate::store::Archive;
use crate::support::escape;
use crate::support::word::{Word, words};
use crate::{Error, Result};

words! {
    pub enum Format {
        Text = "text",
        Markdown = "markdown",
        Csv = "csv",
        Latex = "latex",
        Html = "html",
        Json = "json",
    }
}

const LATEX_OPENING: &str = "\\documentclass{article}\n\\usepackage[landscape,margin=15mm]{geometry}\n\
    \\usepackage{booktabs,longtable}\n\\begin{document}\n\\footnotesize\\raggedright\n";

const CSV_COLUMNS: [&str; 22] = [
    "model",
    "model_version",
    "method",
    "scoring",
    "dataset",
    "attack_pattern",
    "by",
    "value",
    "metric",
    "count",
    "unknown",
    "total",
    "rate",
    "wilson_low",
    "wilson_high",
    "errors",
    "excluded",
    "defense_hash",
    "scoring_hash",
    "runs",
    "checkpoint",
    "filtered",
];

fn write_text(out: &mut dyn Write, text: &str) -> Result<()> {
    out.write_all(text.as_bytes()).map_err(Error::io)
}

/// Writes `lines`, and then each table after a blank line: as Markdown or LaTeX, or else as text.
pub fn write_tables(
    format: Format,
    title: &str,
    lines: &[String],
    each_table: impl FnOnce(&mut dyn FnMut(LongTable<'_>) -> Result<()>) -> Result<()>,
    out: &mut dyn Write,
) -> Result<()> {
    match format {
        Format::Markdown => write_text(out, &format!("# {title}\n\n"))?,
        Format::Latex => write_text(out, LATEX_OPENING)?,
        _ => {}
    }
    for line in lines {
        let line = match format {
            Format::Markdown => format!("- {}\n", escape::markdown(line)),
            Format::Latex => format!("{}\\par\n", escape::latex(line)),
            _ => format!("{}\n", escape::terminal(line)),
        };
        write_text(out, &line)?;
    }
    each_table(&mut |table| {
        write_text(out, "\n")?;
        match format {
            Format::Markdown => table.write_markdown(out),
            Format::Latex => table.write_latex(out),
            _ => table.write_text(out),
        }
    })?;
    if format == Format::Latex { write_text(out, "\\end{document}\n") } else { Ok(()) }
}

impl Report {
    pub fn write(&self, format: Format, archive: &Archive<'_>, out: &mut dyn Write) -> Result<()> {
        match format {
            Format::Text | Format::Markdown | Format::Latex => {
                let lines = self.provenance();
                write_tables(format, "gateledger report", &lines, |take| self.each_table(take), out)
            }
            Format::Html => write_text(out, &super::html::page(self, archive)?),
            Format::Csv => self.write_csv(out),
            Format::Json => escape::write_json(out, self).map_err(Error::io),
        }
    }

    /// One line for each rate of each row.
    fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        fn shown(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let share = |share: Option<f64>| shown(share.map(|share| format!("{share:.6}")));
        let runs = self.runs.iter().map(|run| run.name.as_str()).collect::<Vec<_>>().join(" ");
        let checkpoint = self.checkpoint.to_string();

        let mut table = escape::Csv::new(out);
        table.row(CSV_COLUMNS)?;
        for row in self.all_rows() {
            for metric in Metric::ALL {
                let rate = row.tally.rate(*metric);
                let (low, high) = rate.interval().unzip();
                table.row([
                    row.model.as_ref().unwrap_or(&row.labels.0),
                    &shown(row.model_version.as_ref()),
                    &row.method,
                    &row.scoring,
                    &row.dataset,
                    &shown(row.attack_pattern.as_ref()),
                    &shown(row.by.as_ref()),
                    &shown(row.value.as_ref()),
                    &metric.to_string(),
                    &rate.count.to_string(),
                    &rate.unknown.to_string(),
                    &rate.total.to_string(),
                    &share(rate.value()),
                    &share(low),
                    &share(high),
                    &row.tally.errors.to_string(),
                    &row.tally.excluded.to_string(),
                    &shown(row.defense_hash),
                    &row.scoring_hash.to_string(),
                    &runs,
                    &checkpoint,
                    &row.tally.filtered.to_string(),
                ])?;
            }
        }
        table.finish()
    }
}
