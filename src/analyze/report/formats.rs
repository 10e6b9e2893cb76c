//! Whole reports in each format.

use super::{Report, Table};
use crate::Result;
use crate::analyze::metrics::Metric;
use crate::store::Archive;
use crate::support::escape;
use crate::support::word::{Word, words};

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

impl Report {
    pub fn render(&self, format: Format, archive: &Archive<'_>) -> Result<String> {
        let parts = |line: fn(&str) -> String, table: fn(&Table) -> String| {
            let provenance: String = self.provenance().iter().map(|text| line(text)).collect();
            [provenance]
                .into_iter()
                .chain(self.tables().iter().map(table))
                .collect::<Vec<_>>()
                .join("\n")
        };
        Ok(match format {
            Format::Text => parts(|line| format!("{}\n", escape::terminal(line)), Table::to_text),
            Format::Markdown => format!(
                "# gateledger report\n\n{}",
                parts(|line| format!("- {}\n", escape::markdown(line)), Table::to_markdown)
            ),
            Format::Latex => format!(
                "{LATEX_OPENING}{}\\end{{document}}\n",
                parts(|line| format!("{}\\par\n", escape::latex(line)), Table::to_latex)
            ),
            Format::Html => super::html::page(self, archive)?,
            Format::Csv => self.to_csv()?,
            Format::Json => escape::json(self)?,
        })
    }

    /// One line for each rate of each row.
    fn to_csv(&self) -> Result<String> {
        let mut lines = vec![Vec::from(
            [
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
            ]
            .map(String::from),
        )];
        let runs = self.runs.iter().map(|run| run.name.as_str()).collect::<Vec<_>>().join(" ");
        let shown =
            |value: Option<&dyn ToString>| value.map(ToString::to_string).unwrap_or_default();
        for (row, metric) in
            self.rows.iter().flat_map(|row| Metric::ALL.iter().map(move |metric| (row, *metric)))
        {
            let rate = row.tally.rate(metric);
            let optional = |text: &Option<String>| text.clone().unwrap_or_default();
            let (low, high) = rate.interval().unzip();
            let cells = [
                row.model.clone().unwrap_or_else(|| row.labels.0.clone()),
                optional(&row.model_version),
                row.method.clone(),
                row.scoring.clone(),
            ]
            .into_iter()
            .chain([
                row.dataset.clone(),
                optional(&row.attack_pattern),
                shown(row.by.as_ref().map(|by| by as _)),
                optional(&row.value),
                metric.to_string(),
            ])
            .chain([rate.count, rate.unknown, rate.total].map(|count| count.to_string()))
            .chain(
                [rate.value(), low, high]
                    .map(|share| share.map(|share| format!("{share:.6}")).unwrap_or_default()),
            )
            .chain([
                row.tally.errors.to_string(),
                row.tally.excluded.to_string(),
                shown(row.defense_hash.as_ref().map(|hash| hash as _)),
            ])
            .chain([
                row.scoring_hash.to_string(),
                runs.clone(),
                self.checkpoint.to_string(),
                row.tally.filtered.to_string(),
            ]);
            lines.push(cells.collect());
        }
        escape::csv(lines.into_iter())
    }
}
