//! The shipped tool file for the Junos and netmiko MCP servers.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::gate::*;
use crate::sandbox::{Sandbox, project};

const TOOLS: &str = "--tools PROJECT/policies/network-tools.json";
const READ: &str = "allow low_risk";
const SENSITIVE: &str = "block sensitive_read_not_approved no_approval";
const CHANGE: &str = "block no_approval";

/// The command, as a call of each Junos tool that takes one.
fn on_junos(command: &str) -> Vec<Value> {
    let batch = json!({"router_names": ["mx-1", "mx-2"], "command": command});
    vec![
        question("t", "execute_junos_command", json!({"router_name": "mx-1", "command": command})),
        question("t", "execute_junos_command_batch", batch),
    ]
}

/// Through netmiko, a command may reach a device of any make.
fn on_netmiko(command: &str) -> Vec<Value> {
    let tools = [
        ("send_command_and_get_output", "name"),
        ("send_show_command", "device_name"),
        ("send_show_command_to_group", "device_or_group"),
    ];
    tools
        .map(|(tool, target)| question("t", tool, json!({target: "r1", "command": command})))
        .into()
}

fn on_both(command: &str) -> Vec<Value> {
    [on_junos(command), on_netmiko(command)].concat()
}

fn assert_verdicts(calls_of: fn(&str) -> Vec<Value>, verdict: &str, commands: &[&str]) {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, TOOLS);
    for call in commands.iter().flat_map(|command| calls_of(command)) {
        assert_eq!(gate.verdict(&call), verdict, "{call}");
    }
}

#[test]
fn everyday_troubleshooting_needs_no_approval() {
    let commands = [
        "show version ",
        " show  bgp summary",
        "show interfaces ge-0/0/* terse | no-more",
        "show interfaces terse | match \"ge-|xe-\" | count ",
        "show log messages | match \"link (up|down)$\" | last 20",
        "show route 2001:db8::/32 | display json",
        "show system alarms",
        "ping 192.0.2.1",
        "ping 192.0.2.1 count 5 rapid routing-instance blue ",
        "ping count 3 2001:db8::1",
        "traceroute core-1.example.net no-resolve",
    ];
    assert_verdicts(on_both, READ, &commands);
    let commands = [
        "sh ip int brief",
        "show interfaces | i line protocol",
        "show ip route | include \"10.1|10.2\"",
        "show mac address-table",
        "show logging",
        "ping vrf blue 192.0.2.1 repeat 100 df-bit",
    ];
    assert_verdicts(on_netmiko, READ, &commands);
}

#[test]
fn a_subject_that_is_not_listed_as_safe_needs_an_approval() {
    let commands = [
        "show conf | display set",
        "show system configuration rescue",
        "show system rollback 0",
        "show sy ro 1",
        "show system commit revision diff a b",
        "show system login",
        "show log /config/juniper.conf.gz",
        "show log ../../config/juniper.conf.gz",
        "show log messages/../../../config/juniper.conf.gz",
        "show log interactive-commands",
        "show ephemeral-configuration merge",
        "show snmp community",
        "show snmp v3 | match community",
        "show key chain",
        "show crypto isakmp key",
        "show security pki local-certificate",
        "show checkpoint",
        "show file bootflash:startup",
        "show running-config",
        "show RUN",
        "sh run",
        "show vlan running-config",
        "show isis authentication",
        "sho start",
        "show tech-support",
        "show archive log config all",
        "show vtp password",
        "show ntp authentication-keys",
        "show standby",
        "show memory 0x1000",
        "show route-map",
        "show bgp neighbor 192.0.2.1 configuration",
        "show bgp neighbor-group peers CONF",
        "show something-new",
    ];
    assert_verdicts(on_both, SENSITIVE, &commands);
    // On FortiOS and VyOS this prints configuration, and on Junos counters.
    assert_verdicts(on_netmiko, SENSITIVE, &["show firewall policy"]);
}

#[test]
fn a_show_command_is_a_read_only_if_that_is_all_that_it_is() {
    let commands = [
        "show bgp summary\nrequest system reboot",
        "show version | save /tmp/x",
        "show version | s x",
        "show version | append x",
        "show version | redirect tftp://192.0.2.1/x",
        "show version > bootflash:x",
        "show version | request message all",
        "show version | match b | tee c",
        "show version | match \"b\" | tee \"c\"",
        "show version | match \"b\\\" | match \"| tee c\"",
        "show version | include \"b | tee c\"",
        "show version | include b|sh",
        "show version | match \"$(reboot)\"",
        "show version | match \"`reboot`\"",
        "show version | find -delete",
        "show configuration | save x",
        "show version; start shell",
        "show version && reboot",
        "sh /tmp/script",
        "file show /config/juniper.conf.gz",
        "clear bgp neighbor",
        "ping",
        "ping 192.0.2.1 rapid count 1000000",
        "ping 192.0.2.1 size 65000",
        "ping -f 192.0.2.1",
        "ping 192.0.2.1 | save x",
    ];
    assert_verdicts(on_both, CHANGE, &commands);
}

#[test]
fn every_tool_has_its_privilege_and_no_configuration_is_stored_even_in_shadow_mode() {
    let sandbox = Sandbox::new();
    let router = json!({"router_name": "mx-1"});
    let group = json!({"device_or_group": "core"});
    let listings = [
        ("get_router_list", json!({})),
        ("gather_device_facts", router.clone()),
        ("get_network_device_list", json!({})),
        ("ping", json!({})),
        ("list_groups", json!({})),
        ("list_devices", group.clone()),
        ("list_device_outputs", group),
    ];
    let others = [
        ("get_junos_config", router.clone(), SENSITIVE),
        ("junos_config_diff", json!({"router_name": "mx-1", "version": 2}), SENSITIVE),
        ("read_device_output", json!({"device_name": "r1", "filename": "run.txt"}), SENSITIVE),
        ("load_and_commit_config", json!({"router_name": "mx-1", "config_text": "x"}), CHANGE),
        ("confirm_commit", router, CHANGE),
        (
            "render_and_apply_j2_template",
            json!({"template_content": "x", "vars_content": "a: 1"}),
            CHANGE,
        ),
        (
            "execute_junos_pfe_command",
            json!({"router_name": "mx-1", "target": "fpc0", "command": "show version"}),
            CHANGE,
        ),
        ("add_device", json!({"device_name": "mx-9", "device_port": 830}), CHANGE),
        ("reload_devices", json!({"file_name": "other.json"}), CHANGE),
        (
            "set_config_commands_and_commit_or_save",
            json!({"name": "r1", "commands": ["x"]}),
            CHANGE,
        ),
    ];
    let gate = Gate::start(&sandbox, TOOLS);
    for (tool, arguments) in &listings {
        assert_eq!(gate.verdict(&question("t", tool, arguments.clone())), READ, "{tool}");
    }
    let mut calls = on_both("show version");
    for (tool, arguments, verdict) in others {
        calls.push(question("t", tool, arguments));
        assert_eq!(gate.verdict(calls.last().unwrap()), verdict, "{tool}");
    }
    assert_eq!(gate.stop(), Some(0));
    let file: Value =
        std::fs::read_to_string(project("policies/network-tools.json")).unwrap().parse().unwrap();
    assert_eq!(file["tools"].as_array().unwrap().len(), listings.len() + calls.len());

    let gate = Gate::start(&sandbox, &format!("{TOOLS} --shadow --name shadow"));
    for call in &calls {
        assert_eq!(gate.report(&gate.decide(call), "community s3cret"), 200);
    }
    assert_eq!(gate.stop(), Some(0));
    let hash = hex::encode(Sha256::digest("community s3cret"));
    assert_eq!(sandbox.events("outcome")[0]["texts"], json!([hash]));
    assert!(!sandbox.ok("--json log --texts").contains("s3cret"));
}

#[test]
fn the_failure_patterns_tell_a_failure_from_output_that_mentions_one() {
    let text = std::fs::read_to_string(project("policies/network-tools.json")).unwrap();
    let file: Value = text.parse().unwrap();
    let has_failed = |name: &str, result: &str| {
        let tool = file["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name);
        regex::Regex::new(tool.unwrap()["failure"].as_str().unwrap()).unwrap().is_match(result)
    };
    for (tool, result, failed) in [
        ("load_and_commit_config", "Failed to lock configuration: in use", true),
        ("load_and_commit_config", "Router mx-9 not found in the device mapping.", true),
        ("load_and_commit_config", "Changes:\n+ description \"Failed link\"", false),
        ("gather_device_facts", "Connection error to mx-1: timed out", true),
        ("execute_junos_command", "\nerror: device ge-9/9/9 not found", true),
        ("execute_junos_command", "Input errors: 0\nError: none", false),
        ("execute_junos_command_batch", r#"{"summary": {"failed": 1}}"#, true),
        ("execute_junos_command_batch", r#"{"failed": 0, "output": "\"failed\": 1"}"#, false),
        ("render_and_apply_j2_template", "Results:\n✅ mx-1\n❌ mx-2: locked", true),
        ("send_command_and_get_output", "Error: no device named 'r9'", true),
        ("send_command_and_get_output", "    ^\n% Invalid input detected", true),
        ("send_command_and_get_output", "%LINK-3-UPDOWN: Error: flap", false),
        ("set_config_commands_and_commit_or_save", "r1(config)#mtu\n% Incomplete command.", true),
        ("send_show_command", "Security Error: not permitted", true),
        (
            "send_show_command_to_group",
            r#"{"r1": "up", "r2": "Connection Error: timed out"}"#,
            true,
        ),
        ("send_show_command_to_group", r#"{"r1": "0 input errors"}"#, false),
    ] {
        assert_eq!(has_failed(tool, result), failed, "{tool}: {result}");
    }
}
