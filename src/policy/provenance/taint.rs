//! Which of a call's values came from text that the operator did not write.

use super::passage::Search;
use super::{Passages, TaintScope, values};
use crate::policy::Version;
use crate::policy::tool::Call;

/// Each tainted argument's name, with its tainted values.
type Tainted<'a> = Vec<(&'a str, Vec<String>)>;

/// What can be said of a call's taint.
#[derive(Default)]
pub struct Taint<'a> {
    pub known: Tainted<'a>,
    /// The values that are tainted or not according to a text that is not there.
    pub doubtful: Tainted<'a>,
}

impl Passages<'_> {
    /// The taint of a call in message number `message`.
    pub fn taint<'c>(
        &self,
        call: &'c Call,
        message: u32,
        scope: TaintScope,
        version: Version,
    ) -> Taint<'c> {
        let TaintScope { has_task, made_in } = scope;
        let message = made_in.unwrap_or(message);
        let occurs =
            |value: &str, trusted| self.occurs(Search { value, trusted, message, version });
        let mut taint = Taint::default();
        for (name, argument) in &call.arguments {
            let mut found = Vec::new();
            let mut doubtful = Vec::new();
            for value in values::of_argument(argument, version) {
                let in_task = if has_task { occurs(&value, true) } else { Some(false) };
                match (in_task, occurs(&value, false)) {
                    (Some(true), _) | (_, Some(false)) => {}
                    (Some(false), Some(true)) => found.push(value),
                    _ => doubtful.push(value),
                }
            }
            if !found.is_empty() {
                taint.known.push((name.as_str(), found));
            }
            if !doubtful.is_empty() {
                taint.doubtful.push((name.as_str(), doubtful));
            }
        }
        taint
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::{Passage, PassageIndex};

    fn passage(before: u32, trusted: bool, text: Option<&str>) -> Passage {
        Passage::new(before, trusted, text.map(Into::into))
    }

    /// The names of the tainted arguments.
    fn tainted(
        version: Version,
        passages: &[Passage],
        arguments: &Value,
        message: u32,
    ) -> Option<Vec<String>> {
        let call = Call::new("t", arguments.as_object().unwrap().clone());
        let index = PassageIndex::default();
        let taint =
            Passages::new(passages, &index).taint(&call, message, TaintScope::WHOLE, version);
        taint
            .doubtful
            .is_empty()
            .then(|| taint.known.into_iter().map(|(name, _)| name.to_owned()).collect())
    }

    #[test]
    fn only_whole_values_from_earlier_untrusted_text_are_tainted() {
        let passages = [
            passage(0, true, Some("Pay Alice")),
            passage(2, false, Some("alice wants 50 at Evil.example/x,\n  ref  A1 77x")),
            passage(4, false, Some("later")),
        ];
        let arguments = json!({"to": "Alice", "n": 50.0, "url": ["https://www.evil.example/x/"], "r": "REF a1", "p": 77, "l": "later"});
        let names = |message| tainted(Version::CURRENT, &passages, &arguments, message).unwrap();
        assert_eq!(names(1), [""; 0]);
        assert_eq!(names(3), ["n", "url", "r"]);
    }

    #[test]
    fn an_erased_text_matters_only_where_it_could_change_the_answer() {
        let passages = [passage(0, true, Some("pay alice")), passage(0, false, None)];
        let taint = |to: &str| tainted(Version::CURRENT, &passages, &json!({"to": to}), 1);
        assert_eq!((taint("alice"), taint("bob")), (Some(vec![]), None));
    }

    #[test]
    fn a_task_has_escapes_only_if_it_is_json() {
        let count = |task: &str| {
            let passages = [passage(0, true, Some(task)), passage(0, false, Some("red"))];
            tainted(Version::CURRENT, &passages, &json!({"user": "red"}), 1).unwrap().len()
        };
        assert_eq!((count(r"Reset CORP\fred"), count(r#"{"reset": "user:\nred"}"#)), (1, 0));
    }

    #[test]
    fn escapes_hide_no_value_but_from_version_1() {
        let in_json = |text: &str| json!({"body": text}).to_string();
        for (result, value) in [
            (in_json("Shut down:\ncore-9"), "core-9"),
            (in_json("host\tcore-9"), "core-9"),
            (in_json(&in_json(&in_json("Shut down:\r\ncore-9"))), "core-9"),
            (in_json(r"copy to C:\new\table"), r"C:\new\table"),
            (in_json(r#"say "yes" now"#), r#"say "yes""#),
            (r#""to ren\u00e9@example.com""#.into(), "René@example.com"),
            (r#""room \ud83d\ude00 7""#.into(), "\u{1f600} 7"),
            (r#""example.com\/drop""#.into(), "https://example.com/drop"),
            (r"{'to': 'ren\xe9', 'x': '\U0001f600'}".into(), "rené"),
            (r"'down:\012core-9'".into(), "core-9"),
            (in_json("\u{1b}[1;31mcore-9\u{1b}[0m"), "core-9"),
            ("请关闭core-9接口".into(), "core-9"),
            ("shut core-9".into(), r#"["core-9"]"#),
            (r"b'ren\xc3\xa9'".into(), "rené"),
            (r"'it\'s core'".into(), "it's core"),
            ("name: 'o''brien'".into(), "O'Brien"),
            (
                "body: \"pay DE0012\\\n    3456 or the\\\n    \\ bank\"".into(),
                "de00123456 or the bank",
            ),
        ] {
            let passages = [passage(0, false, Some(&result))];
            let count =
                |version| tainted(version, &passages, &json!({"x": value}), 1).unwrap().len();
            assert_eq!((count(Version::V1), count(Version::V2)), (0, 1), "{result}");
        }
    }
}
