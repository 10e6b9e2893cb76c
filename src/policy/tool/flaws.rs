//! The ways in which a call can fail to fit its tool.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlawKind {
    Missing,
    Undeclared,
    WrongType,
    RepeatedTarget,
    AgainstSchema,
}

/// One way in which a call does not fit its tool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaw {
    pub kind: FlawKind,
    /// It names the argument and quotes no value, since a value may be a secret.
    pub explanation: String,
}

impl Flaw {
    pub(super) fn new(kind: FlawKind, explanation: impl Display) -> Self {
        Self { kind, explanation: explanation.to_string().chars().take(300).collect() }
    }

    pub(super) fn quoted(name: &str) -> String {
        format!("`{}`", name.chars().take(100).collect::<String>())
    }

    pub(super) fn missing(name: &str) -> Self {
        Self::new(FlawKind::Missing, format_args!("{} is missing", Self::quoted(name)))
    }

    pub(super) fn undeclared(name: &str) -> Self {
        let name = Self::quoted(name);
        Self::new(FlawKind::Undeclared, format_args!("{name} is no argument of this tool"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::tool::ToolConfig;
    use crate::policy::tool::flaws::FlawKind::*;

    #[track_caller]
    fn assert_flaws(file: Value, schema: Value, cases: &[(Value, &[FlawKind])]) {
        let tools = ToolConfig::parse(&json!({"tools": file}).to_string()).unwrap();
        let tools = tools.with_offered(json!([{"name": "t", "inputSchema": schema}])).unwrap();
        for (arguments, expected) in cases {
            let flaws = tools.get("t").unwrap().flaws(arguments.as_object().unwrap());
            let kinds: Vec<_> = flaws.iter().map(|flaw| flaw.kind).collect();
            assert_eq!(kinds, *expected, "{arguments}: {flaws:?}");
        }
    }

    #[test]
    fn a_schemas_types_count_and_required_means_present() {
        let properties = json!({
            "port": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "note": {"type": "string"},
            "vlans": {"type": "array", "items": {"type": "integer", "maximum": 4094}},
        });
        assert_flaws(
            json!([]),
            json!({"properties": properties, "required": ["note"]}),
            &[
                (json!({"note": "", "port": null, "vlans": [7]}), &[]),
                (json!({}), &[Missing]),
                (json!({"note": "", "port": "22"}), &[WrongType]),
                (json!({"note": "", "vlans": ["7"]}), &[WrongType]),
                (json!({"note": "", "vlans": [5000]}), &[AgainstSchema]),
                (json!({"note": "", "force": true}), &[Undeclared]),
            ],
        );
    }

    #[test]
    fn what_any_part_of_a_schema_names_is_declared() {
        let by = |key: &str| json!({"properties": {key: {"type": "string"}}, "required": [key]});
        for schema in [
            json!({"oneOf": [by("rack"), by("row")]}),
            json!({"allOf": [by("rack")]}),
            json!({"$ref": "#/$defs/place", "$defs": {"place": by("rack")}}),
            json!({"$ref": "#p", "$defs": {"place": {"$anchor": "p", "properties": {"rack": {}}}}}),
            json!({"patternProperties": {"^ra": {"type": "string"}}}),
        ] {
            assert_flaws(
                json!([]),
                schema,
                &[
                    (json!({"rack": "a"}), &[]),
                    (json!({"rack": "a", "force": true}), &[Undeclared]),
                ],
            );
        }
        let open = json!({"properties": {}, "additionalProperties": {"type": "string"}});
        assert_flaws(json!([]), open, &[(json!({"x": "a"}), &[]), (json!({"x": 1}), &[WrongType])]);
        assert_flaws(json!([]), json!({"type": "object"}), &[(json!({"x": 1}), &[])]);
        assert_flaws(json!([]), Value::Null, &[(json!({"x": 1}), &[Undeclared])]);
    }

    #[test]
    fn a_schema_that_cannot_be_used_blocks_unless_the_tool_file_has_the_arguments() {
        let file =
            json!([{"name": "t", "privilege": "low_risk_read", "arguments": [{"name": "x"}]}]);
        for schema in [json!({"$ref": "elsewhere.json"}), json!({"type": "text"})] {
            assert_flaws(json!([]), schema.clone(), &[(json!({"x": "a"}), &[AgainstSchema])]);
            assert_flaws(file.clone(), schema, &[(json!({"x": "a"}), &[])]);
        }
    }

    #[test]
    fn the_sound_properties_of_a_faulty_schema_still_count() {
        let vlans = json!({"type": "array", "items": {"$ref": "#/$defs/vlan"}});
        let properties = json!({"vlans": vlans, "x": {"$ref": "elsewhere.json"}});
        assert_flaws(
            json!([]),
            json!({"properties": properties, "$defs": {"vlan": {"type": "integer"}}}),
            &[
                (json!({"vlans": [7]}), &[]),
                (json!({"vlans": ["7"]}), &[WrongType]),
                (json!({"x": 1}), &[AgainstSchema]),
            ],
        );
    }

    #[test]
    fn text_does_not_pass_where_the_server_could_read_it_as_a_list() {
        let properties = json!({"to": {"type": ["string", "array"]}, "body": {"type": "string"}});
        assert_flaws(
            json!([]),
            json!({"properties": properties}),
            &[
                (json!({"to": "[draft] a", "body": "[22]"}), &[]),
                (json!({"to": ["a"], "body": null}), &[]),
                (json!({"to": " [22]"}), &[WrongType]),
                (json!({"to": "[22, NaN]"}), &[WrongType]),
            ],
        );
    }

    #[test]
    fn a_deep_call_that_fails_a_recursive_union_is_not_explained_branch_by_branch() {
        let node = |op: &str| json!({"properties": {"op": {"const": op}, "of": {"$ref": "#/$defs/f"}}, "required": ["op"], "type": "object"});
        let filter = json!({"anyOf": [node("and"), node("or"), {"type": "integer"}]});
        let schema = json!({"properties": {"f": {"$ref": "#/$defs/f"}}, "$defs": {"f": filter}});
        let nested = |leaf| (0..60).fold(leaf, |inner, _| json!({"op": "or", "of": inner}));
        assert_flaws(
            json!([]),
            schema,
            &[
                (json!({"f": nested(json!(1))}), &[]),
                (json!({"f": nested(json!("1"))}), &[AgainstSchema]),
            ],
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_comes_to_an_end() {
        let schema = json!({"allOf": [{"$ref": "#"}], "properties": {"x": {"$ref": "#"}}});
        assert_flaws(json!([]), schema, &[(json!({"x": {"x": {}}, "y": 1}), &[Undeclared])]);
    }
}
