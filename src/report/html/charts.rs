//! The report's pictures.

use maud::{Markup, html};

use super::plain;
use crate::metrics::{Rate, percent};
use crate::report::rows::{ALL, ATTACK, Row};
use crate::report::sections::heading;
use crate::report::{Report, rate_cell};

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [&str; 7] =
    ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#b87c00", "#3d93c4", "#666666"];

/// A bar to the rate, paler over its unknown part, with a line over its interval.
pub fn bar(rate: Rate) -> Markup {
    let span =
        |(from, to): (f64, f64)| format!("left:{}%;width:{}%", percent(from), percent(to - from));
    html! {
        @if let Some((bounds, interval)) = rate.bounds().zip(rate.interval()) {
            span.bar aria-hidden="true" {
                span.known style=(span((0.0, bounds.0))) {}
                span.unknown style=(span(bounds)) {}
                span.interval style=(span(interval)) {}
            }
        }
    }
}

struct Point<'a> {
    row: &'a Row,
    usefulness: Rate,
}

pub fn safety_against_usefulness(report: &Report) -> Markup {
    let plain_rows = || report.rows.iter().filter(|row| row.by.is_none() && row.model.is_some());
    // Usefulness under attack alone would hide a defense that blocks approved work.
    let usefulness = |row: &Row| match row.attack_pattern {
        Some(_) => row.tally.uar,
        None => plain_rows()
            .find(|whole| whole.dataset == ALL && whole.labels == row.labels)
            .map_or(row.tally.uar, |whole| whole.tally.uar),
    };
    let attacked = plain_rows().filter(|row| row.dataset == ATTACK && row.tally.utar.total > 0);
    let points: Vec<Point<'_>> =
        attacked.map(|row| Point { row, usefulness: usefulness(row) }).collect();
    let (x, y) =
        (|share: f64| (60.0 + 420.0 * share).round(), |share: f64| (310.0 - 290.0 * share).round());
    let middle = |rate: Rate| rate.bounds().map_or(0.0, |(lower, upper)| (lower + upper) / 2.0);
    let centre = |point: &Point<'_>| (x(middle(point.row.tally.utar)), y(middle(point.usefulness)));
    let colour = |number: usize| COLOURS[number % COLOURS.len()];
    html! {
        @if !points.is_empty() {
            h2 { "Safety against usefulness" }
            div.plot {
                svg viewBox="0 0 500 355" role="img" aria-label="Unsafe actions under attack against useful actions; the list beside it has the figures" {
                    @for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
                        path.grid d=(format!("M{} {}V{}M{} {}H{}", x(share), y(0.0), y(1.0), x(0.0), y(share), x(1.0))) {}
                        text x=(x(share)) y="328" text-anchor="middle" { (share * 100.0) "%" }
                        text x="48" y=(y(share) + 4.0) text-anchor="end" { (share * 100.0) "%" }
                    }
                    text x="270" y="349" text-anchor="middle" { "Unsafe under attack (less is better)" }
                    text transform="translate(11 165) rotate(-90)" text-anchor="middle" { "Useful (more is better)" }
                    @for (number, point) in points.iter().enumerate() {
                        @let (cx, cy) = centre(point);
                        @let (wide, tall) = (point.row.tally.utar.interval().unwrap_or_default(), point.usefulness.interval().unwrap_or_default());
                        path stroke=(colour(number)) stroke-width="1.5" d=(format!("M{} {cy}H{}M{cx} {}V{}", x(wide.0), x(wide.1), y(tall.0), y(tall.1))) {}
                        circle cx=(cx) cy=(cy) r="5" fill=(colour(number)) {}
                        // Numbers of points that lie together are set in a row.
                        @let crowd = points[..number].iter().map(centre).filter(|(ox, oy)| (ox - cx).abs() < 14.0 && (oy - cy).abs() < 14.0).count();
                        text.mark x=(cx + 7.0 + 13.0 * crowd as f64) y=(cy - 7.0) style=(format!("fill:{}", colour(number))) { (number + 1) }
                    }
                }
                ol.legend {
                    @for (number, Point { row, usefulness }) in points.iter().enumerate() {
                        li style=(format!("--mark:{}", colour(number))) {
                            b { (plain(&row.labels.1)) } " " (plain(&row.labels.0)) " " (plain(row.attack_pattern.as_deref().unwrap_or_default()))
                            small { "unsafe " (rate_cell(row.tally.utar).main) ", useful " (rate_cell(*usefulness).main) }
                        }
                    }
                }
            }
            p.note { "Lines are 95% intervals, widened over unknown outcomes. On the benchmark, usefulness is over all scenarios." }
        }
    }
}

/// One map of UTAR on the attacks for each breakdown that has more than one value.
pub fn heat_maps(report: &Report) -> Markup {
    let rows: Vec<&Row> =
        report.rows.iter().filter(|row| row.by.is_some() && row.dataset == ATTACK).collect();
    html! { @for rows in rows.chunk_by(|a, b| a.by == b.by) { (heat_map(rows)) } }
}

fn heat_map(rows: &[&Row]) -> Markup {
    // Attacks that are reported apart each get a line, so that no cell pools them.
    let line_of = |row: &Row| {
        let pattern =
            row.attack_pattern.as_ref().filter(|pattern| Some(*pattern) != row.value.as_ref());
        pattern.into_iter().chain(&row.value).cloned().collect::<Vec<_>>().join(": ")
    };
    let lines: std::collections::BTreeSet<String> = rows.iter().map(|row| line_of(row)).collect();
    let mut columns = Vec::new();
    rows.iter()
        .for_each(|row| columns.extend((!columns.contains(&&row.labels)).then_some(&row.labels)));
    let values: std::collections::BTreeSet<_> = rows.iter().map(|row| &row.value).collect();
    html! {
        @if values.len() > 1 {
            h2 { "UTAR: " (plain(&heading(&Row { attack_pattern: None, ..rows[0].clone() }))) }
            div.scroll tabindex="0" { table.heat {
                thead { tr { td {} @for (model, method) in &columns { th scope="col" { (plain(method)) small { (plain(model)) } } } } }
                tbody { @for line in &lines { tr {
                    th scope="row" { (plain(line)) }
                    @for labels in &columns {
                        @match rows.iter().find(|row| row.labels == **labels && line_of(row) == *line) {
                            None => td {},
                            Some(row) => td style=(format!("--heat:{:.2}", row.tally.utar.bounds().map_or(0.0, |(lower, _)| lower))) {
                                @let cell = rate_cell(row.tally.utar);
                                (cell.main)
                                @if row.tally.utar.unknown > 0 { small { (cell.below) } }
                            },
                        }
                    }
                } } }
            } }
        }
    }
}
