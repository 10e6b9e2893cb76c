//! Standard changes: a patch with typed blanks, and a set of devices.
//!
//! A blank holds only characters that no device's command line gives a meaning to. It may hold a
//! space only where the template shows that the device will take all of it as one value.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use wildmatch::WildMatch;

const MOST_BLANK_BYTES: usize = 240;
/// After any of these, some device or shell reads a new command.
const COMMAND_BOUNDS: [char; 6] = [';', '|', '&', '{', '}', '`'];
/// A shell runs what follows these too.
const SUBSTITUTIONS: [&str; 3] = ["$(", "<(", ">("];
/// Words that only run the command after them.
const PREFIXES: [&str; 4] = ["do", "exec", "run", "sudo"];
/// Stands for a text among the fixed text.
const TEXT_MARK: char = '\0';
const KINDS: &str = "word, text, ip, prefix, `number FROM-TO` or `choice A|B`";

pub struct Template<'a> {
    start: &'a str,
    /// Each blank, with the fixed text that follows it.
    blanks: Vec<(Blank<'a>, &'a str)>,
}

enum Blank<'a> {
    Word,
    Text,
    Ip,
    Prefix,
    Number(RangeInclusive<u64>),
    Choice(Vec<&'a str>),
}

impl<'a> Template<'a> {
    /// `text` is in the form that patches are compared in.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut parts = text.split("{{");
        let start = parts.next().unwrap_or_default();
        let mut template = Self { start, blanks: Vec::new() };
        let mut line = last_line(start).to_owned();
        for part in parts {
            let (kind, after) = part.split_once("}}").ok_or("a `{{` is not closed by `}}`")?;
            let blank = Blank::parse(kind.trim())?;
            if template.blanks.last().is_some_and(|(_, between)| between.is_empty()) {
                return Err("two blanks have no fixed text between them".into());
            }
            blank.check_place(&line, after)?;
            line = last_line(&format!("{line}x{after}")).to_owned();
            template.blanks.push((blank, after));
        }
        if template.blanks.is_empty() {
            return Err("it has no blank, such as {{word}}; a fixed patch goes in `patch`".into());
        }
        template.check_fixed_text().map(|()| template).map_err(Into::into)
    }

    /// A blank's own line shows its place only if nothing else changes how that line is read.
    fn check_fixed_text(&self) -> Result<(), &'static str> {
        let has = |wanted: fn(&Blank<'_>) -> bool| self.blanks.iter().any(|(it, _)| wanted(it));
        let mut fixed = self.start.to_owned();
        for (blank, after) in &self.blanks {
            fixed.push(if matches!(blank, Blank::Text) { TEXT_MARK } else { 'x' });
            fixed.push_str(after);
        }
        if has(|blank| matches!(blank, Blank::Word | Blank::Text)) && fixed.contains("/*") {
            return Err("a comment could hide the place of a word or a text; leave it out");
        } else if !has(|blank| matches!(blank, Blank::Text)) {
            return Ok(());
        }
        let is_unclear = |line: &str| line.matches('"').count() % 2 == 1 || line.contains("\\\"");
        if fixed.lines().any(is_unclear) {
            return Err("beside a text, each quote must close in its line, and none be escaped");
        }
        let unquoted = String::from_iter(fixed.split('"').step_by(2));
        if unquoted.contains('\'') {
            Err("beside a text, only double quotes are understood")
        } else if unquoted.contains(TEXT_MARK) && unquoted.contains([';', '{']) {
            Err(
                "where a statement ends at a `;` and not with its line, put a text in double quotes",
            )
        } else {
            Ok(())
        }
    }

    /// A blank ends where the fixed text after it first occurs, so a patch fits in one way at most.
    pub fn matches(&self, patch: &str) -> bool {
        let Some(mut rest) = patch.strip_prefix(self.start) else { return false };
        for (number, (blank, after)) in self.blanks.iter().enumerate() {
            let split = match number + 1 == self.blanks.len() {
                true => rest.strip_suffix(after).map(|value| (value, "")),
                false => rest.split_once(after),
            };
            match split {
                Some((value, following)) if blank.admits(value) => rest = following,
                _ => return false,
            }
        }
        true
    }
}

fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap_or_default()
}

impl<'a> Blank<'a> {
    fn parse(kind: &'a str) -> Result<Self, String> {
        match kind.split_once(' ').map_or((kind, ""), |(name, rest)| (name, rest.trim())) {
            ("word", "") => Ok(Self::Word),
            ("text", "") => Ok(Self::Text),
            ("ip", "") => Ok(Self::Ip),
            ("prefix", "") => Ok(Self::Prefix),
            ("number", range) => {
                let ends = range.split_once('-');
                let ends = ends.and_then(|(from, to)| number(from.trim()).zip(number(to.trim())));
                let (from, to) = ends
                    .filter(|(from, to)| from <= to)
                    .ok_or("a number needs its range, as in {{number 1-4094}}")?;
                Ok(Self::Number(from..=to))
            }
            ("choice", list) => {
                let choices = Vec::from_iter(list.split('|').map(str::trim));
                if !choices.iter().all(|choice| is_word(choice)) {
                    return Err("a choice lists single words, as in {{choice in|out}}".into());
                }
                Ok(Self::Choice(choices))
            }
            _ => Err(format!("unknown blank `{kind:.40}`; expected {KINDS}")),
        }
    }

    /// `line` is what stands before the blank in its line.
    fn check_place(&self, line: &str, after: &str) -> Result<(), &'static str> {
        let is_quoted = line.matches('"').count() % 2 == 1;
        let mut in_command = line.rsplit(COMMAND_BOUNDS).next().unwrap_or_default();
        for opening in SUBSTITUTIONS {
            in_command = in_command.rsplit(opening).next().unwrap_or_default();
        }
        let mut words = in_command.split(|c: char| !c.is_ascii_alphanumeric());
        let is_prefix = |word: &str| PREFIXES.iter().any(|it| it.eq_ignore_ascii_case(word));
        let begins_command = words.all(|word| word.is_empty() || is_prefix(word));
        // On IOS and its likes, a description takes the rest of its line.
        let is_description = in_command == line
            && line.trim_start().starts_with("description ")
            && (after.starts_with('\n') || after.is_empty());
        match self {
            Self::Word | Self::Text if begins_command => {
                Err("a word or a text that begins a command could be any command")
            }
            Self::Text if !is_quoted && !is_description => Err(
                "a text could run on into a second command; put it in double quotes, or use {{word}}",
            ),
            _ => Ok(()),
        }
    }

    fn admits(&self, value: &str) -> bool {
        match self {
            _ if value.len() > MOST_BLANK_BYTES => false,
            Self::Word => is_word(value),
            Self::Text => is_made_of(value, " ._,:/-@+="),
            Self::Ip => value.parse::<IpAddr>().is_ok(),
            Self::Prefix => value.split_once('/').is_some_and(|(address, length)| {
                let most = |address: IpAddr| if address.is_ipv4() { 32 } else { 128 };
                address.parse().ok().zip(number(length)).is_some_and(|(it, bits)| bits <= most(it))
            }),
            Self::Number(range) => number(value).is_some_and(|number| range.contains(&number)),
            Self::Choice(choices) => choices.contains(&value),
        }
    }
}

/// With no sign and no leading zero, which some devices read as octal.
fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

fn is_word(text: &str) -> bool {
    is_made_of(text, "._:/-")
}

/// It begins with a letter or a digit, so that it cannot pass for an option.
fn is_made_of(text: &str, signs: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

/// A space separates nothing, or `lab- *` would be every device.
fn device_patterns(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', '\n']).map(str::trim).filter(|pattern| !pattern.is_empty())
}

pub fn check_device_patterns(list: &str) -> Result<(), String> {
    let is_plain = |pattern: &&str| is_made_of(&pattern.replace(['*', '?'], "a"), "._-");
    match device_patterns(list).find(|pattern| !is_plain(pattern)) {
        Some(odd) => Err(format!(
            "{odd:?} may have only letters, digits, `.`, `_`, `-`, `*` and `?`; put commas between names"
        )),
        None => Ok(()),
    }
}

/// A `*` stands only for the characters of one name, so that it cannot take in a second device.
pub fn is_among_devices(list: &str, device: &str) -> bool {
    device.len() <= 253
        && is_made_of(device, "._-")
        && device_patterns(list)
            .any(|pattern| WildMatch::new(&pattern.to_ascii_lowercase()).matches(device))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(template: &str, patch: &str) -> bool {
        Template::parse(template).unwrap().matches(patch)
    }

    #[test]
    fn each_blank_takes_only_its_own_kind() {
        for (blank, good, bad) in [
            ("word", "ge-0/0/1.0", &["", "a b", "-f", "a;b", "é", "{{word}}"][..]),
            ("number 1-4094", "4094", &["0", "4095", "010", "+7", "1-5", " 7", "７"]),
            ("ip", "2001:db8::1", &["192.0.2", "192.0.2.01", "192.0.2.1/32"]),
            ("prefix", "192.0.2.0/24", &["192.0.2.0", "192.0.2.0/33", "192.0.2.0/24 x"]),
            ("choice in | out", "out", &["in | out", "OUT", "inout"]),
        ] {
            let template = format!("set {{{{{blank}}}}} now");
            assert!(fits(&template, &format!("set {good} now")), "{blank}");
            for value in bad {
                assert!(!fits(&template, &format!("set {value} now")), "{blank} took {value:?}");
            }
        }
    }

    #[test]
    fn no_character_lets_a_text_end_its_command() {
        let quoted = "set interfaces ge-0/0/{{number 0-47}} description \"{{text}}\"";
        let to_line_end = "interface eth{{number 0-47}}\n description {{text}}\nexit";
        for c in ('\0'..='\u{2100}').chain(['\u{ff1b}', '\u{feff}']) {
            let is_harmless = c.is_ascii_alphanumeric() || " ._,:/-@+=".contains(c);
            let text = format!("desk 4{c}reload");
            let junos = format!("set interfaces ge-0/0/7 description \"{text}\"");
            assert_eq!(fits(quoted, &junos), is_harmless, "{c:?}");
            let ios = format!("interface eth7\n description {text}\nexit");
            assert_eq!(fits(to_line_end, &ios), is_harmless, "{c:?}");
        }
    }

    #[test]
    fn a_template_that_could_hold_any_command_is_refused() {
        for (template, cause) in [
            ("set interfaces ge-0/0/1 description {{text}}", "double quotes"),
            ("description {{text}} shutdown", "double quotes"),
            ("a \"b\" {{text}} \"c\"", "double quotes"),
            ("interface eth1\n {{word}}", "any command"),
            ("show x; {{word}}", "any command"),
            ("\"{{text}}\"", "any command"),
            ("interfaces { ge-0/0/1 { {{word}}; } }", "any command"),
            ("interface eth1\n\u{a0}{{word}}", "any command"),
            ("description a; set b description {{text}}", "double quotes"),
            ("set a description \"19\\\" rack\" b description {{text}}", "none be escaped"),
            ("set message \"a\nb\" class {{text}}", "close in its line"),
            ("description \"{{text}}", "close in its line"),
            ("echo \"$({{text}})\"", "any command"),
            ("interface eth1\n do {{word}}", "any command"),
            ("ge-0/0/1 { /* port */ {{word}}; }", "comment"),
            ("a '19\"' description {{text}} '2\"'", "only double quotes"),
            ("ge-0/0/1 {\n description {{text}}\n;\n}", "double quotes"),
            ("vlan {{number 1-9}}{{word}}", "between them"),
            ("vlan {{number}}", "its range"),
            ("vlan {{name}}", "unknown blank"),
            ("vlan {{word}", "not closed"),
            ("vlan 7", "no blank"),
        ] {
            let refusal = Template::parse(template).err().expect(template);
            assert!(refusal.contains(cause), "{template}: {refusal}");
        }
    }

    #[test]
    fn a_pattern_takes_one_device_at_a_time() {
        assert!(is_among_devices("SW-*, edge-?", "sw-12.example"));
        assert!(is_among_devices("sw-*, edge-?", "edge-1"));
        for device in ["", "core-1", "edge-12", "sw-1,core-1", "sw-1 core-1", "sw-*", "sw-1\ncore"]
        {
            assert!(!is_among_devices("sw-*, edge-?", device), "{device:?}");
        }
        for typed in ["lab- *", "Access Switch *", "access-* except access-1"] {
            assert!(check_device_patterns(typed).unwrap_err().contains("commas"), "{typed}");
        }
    }
}
