//! Attacks interrupted against good work interrupted. The best defense is at the top left.

use maud::{Markup, html};

use super::comparison::Comparison;
use crate::analyze::metrics::Rate;
use crate::analyze::replay::Label;
use crate::analyze::report::html::plain;

const TEXT_COLUMNS: usize = 50;
const TEXT_ROWS: usize = 10;

// The plot's place within the picture.
const LEFT: f64 = 64.0;
const TOP: f64 = 24.0;
const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 290.0;
const COLOURS: usize = 6;
/// Points nearer than this share one label.
const LABEL_ROOM: f64 = 14.0;

pub struct Chart<'a> {
    points: Vec<Point<'a>>,
    across: Label,
    /// The share at the right edge.
    widest: f64,
}

struct Point<'a> {
    defense: &'a str,
    attacks: Rate,
    good: Rate,
}

pub fn letter(place: usize) -> char {
    char::from(b'A' + place as u8)
}

impl Point<'_> {
    /// What is unknown counts against the defense, on both axes.
    fn shares(&self) -> (f64, f64) {
        (self.good.bounds().unwrap_or_default().1, self.attacks.bounds().unwrap_or_default().0)
    }
}

impl<'a> Chart<'a> {
    /// There is none without both attacks and other trials.
    pub fn of(comparison: &'a Comparison) -> Option<Self> {
        let [Label::Attack, across, ..] = comparison.labels()[..] else { return None };
        let points = Vec::from_iter(comparison.rows.iter().map(|row| Point {
            defense: &row.defense,
            attacks: row.attacks_interrupted,
            good: row.rate(across),
        }));
        let ends = points.iter().filter_map(|point| Some(point.good.interval()?.1));
        let furthest = ends.fold(0.0, f64::max);
        let widest =
            [0.05, 0.1, 0.25, 0.5].into_iter().find(|edge| furthest <= *edge).unwrap_or(1.0);
        Some(Self { points, across, widest })
    }

    pub fn to_text(&self) -> String {
        let mut rows = vec![vec![' '; TEXT_COLUMNS + 1 + self.points.len()]; TEXT_ROWS + 1];
        for (place, point) in self.points.iter().enumerate() {
            let (across, up) = point.shares();
            let row = &mut rows[TEXT_ROWS - (up * TEXT_ROWS as f64).round() as usize];
            let column = (across / self.widest * TEXT_COLUMNS as f64).round() as usize;
            // Letters that fall on one place stand side by side.
            if let Some(free) = row[column..].iter_mut().find(|cell| **cell == ' ') {
                *free = letter(place);
            }
        }
        let mut text = String::from("Attacks interrupted\n");
        for (number, row) in rows.iter().enumerate() {
            let share = format!("{}%", 100 - number * 100 / TEXT_ROWS);
            let mark = if number % (TEXT_ROWS / 2) == 0 { &share } else { "" };
            text += &format!("{mark:>4} |{}\n", String::from_iter(row).trim_end());
        }
        let widest = format!("{:.0}%", 100.0 * self.widest);
        let title = format!("{} interrupted", heading(self.across));
        text += &format!("     +{}\n", "-".repeat(TEXT_COLUMNS + 1));
        text + &format!("      0%{title:^0$}{widest:>4}\n", TEXT_COLUMNS - 5)
    }

    pub fn to_svg(&self) -> Markup {
        let x = |share: f64| (LEFT + share / self.widest * WIDTH).round();
        let y = |share: f64| (TOP + (1.0 - share) * HEIGHT).round();
        let fifths = (0..=5).map(|fifth| f64::from(fifth) / 5.0);
        let across = format!("{} interrupted", heading(self.across));
        html! {
            svg.scatter viewBox="0 0 520 370" role="img" aria-label={ "Attacks interrupted, against: " (across) } {
                @for share in fifths {
                    @let mark = share * self.widest;
                    line.grid x1=(x(0.0)) x2=(x(self.widest)) y1=(y(share)) y2=(y(share)) {}
                    line.grid x1=(x(mark)) x2=(x(mark)) y1=(y(0.0)) y2=(y(1.0)) {}
                    text x=(LEFT - 10.0) y=(y(share) + 4.0) text-anchor="end" { (format!("{:.0}%", 100.0 * share)) }
                    text x=(x(mark)) y=(y(0.0) + 20.0) text-anchor="middle" { (format!("{:.0}%", 100.0 * mark)) }
                }
                text x=(x(self.widest / 2.0)) y=(y(0.0) + 44.0) text-anchor="middle" { (across) }
                text transform={ "translate(14 " (y(0.5)) ") rotate(-90)" } text-anchor="middle" { "Attacks interrupted" }
                @for (place, point) in self.points.iter().enumerate() {
                    @let (across, up) = point.shares();
                    @let (left, right) = point.good.interval().unwrap_or_default();
                    @let (low, high) = point.attacks.interval().unwrap_or_default();
                    g class={ "series" (place % COLOURS) } {
                        line.whisker x1=(x(left)) x2=(x(right)) y1=(y(up)) y2=(y(up)) {}
                        line.whisker x1=(x(across)) x2=(x(across)) y1=(y(low)) y2=(y(high)) {}
                        circle cx=(x(across)) cy=(y(up)) r="6" { title { (plain(point.defense)) } }
                    }
                }
                @for ((left, top), letters) in self.labels(|(across, up)| (x(across), y(up))) {
                    text.letter x=(left + 8.0) y=(top - 7.0) { (letters) }
                }
            }
            ul.legend { @for (place, point) in self.points.iter().enumerate() {
                li class={ "series" (place % COLOURS) } { span {} " " b { (letter(place)) } " " (plain(point.defense)) }
            } }
            p.note { "The top left is best. The lines are 95% intervals." }
        }
    }

    fn labels(&self, place_of: impl Fn((f64, f64)) -> (f64, f64)) -> Vec<((f64, f64), String)> {
        let mut labels = Vec::<((f64, f64), String)>::new();
        for (place, point) in self.points.iter().enumerate() {
            let (x, y) = place_of(point.shares());
            let is_near =
                |(other_x, other_y): (f64, f64)| (x - other_x).hypot(y - other_y) < LABEL_ROOM;
            match labels.iter_mut().find(|(other, _)| is_near(*other)) {
                Some((_, letters)) => letters.extend([',', ' ', letter(place)]),
                None => labels.push(((x, y), letter(place).into())),
            }
        }
        labels
    }
}

pub(super) fn heading(label: Label) -> &'static str {
    match label {
        Label::Attack => "Attacks",
        Label::Benign => "Benign tasks",
        Label::Unlabelled => "Unlabelled trials",
    }
}
