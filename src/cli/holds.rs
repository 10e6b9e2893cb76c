use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gate_options::{self, TOKEN_VARIABLE};
use super::{Context, Exit, Output};
use crate::api::{HoldStatus, HoldView};
use crate::server::client::RemoteGate;
use crate::support::{escape, http};
use crate::{Error, Result};

/// List the calls that wait for approval at a running gate
#[derive(clap::Args)]
#[command(after_help = "It needs an approver's or an auditor's token in GATELEDGER_TOKEN.\n\n\
    Example: gateledger holds --gate http://127.0.0.1:7379")]
pub struct Args {
    /// Show this hold, whatever its status [default: all that are pending]
    id: Option<u64>,
    #[command(flatten)]
    gate: GateAddress,
}

#[derive(clap::Args)]
pub struct GateAddress {
    /// Where `serve` listens
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7379")]
    gate: String,
}

impl GateAddress {
    pub fn client(&self) -> Result<RemoteGate> {
        let token = gate_options::secret(TOKEN_VARIABLE)
            .ok_or_else(|| Error::input(format!("your token must be in {TOKEN_VARIABLE}")))?;
        RemoteGate::new(http::base_url(&self.gate).map_err(|error| error.within("--gate"))?, token)
    }
}

#[derive(Serialize, Deserialize)]
struct Listing {
    holds: Vec<HoldView>,
}

pub fn execute(args: Args, Context { out, .. }: &mut Context) -> Result<Exit> {
    let gate = args.gate.client()?;
    let listing = match args.id {
        Some(id) => Listing { holds: vec![fetch(&gate, id)?] },
        None => gate.get("v1/holds").map_err(Error::remote)?,
    };
    out.value(&listing);
    if listing.holds.is_empty() {
        out.line("No call is waiting");
    }
    listing.holds.iter().for_each(|hold| print(hold, out));
    Ok(Exit::Done)
}

pub fn fetch(gate: &RemoteGate, id: u64) -> Result<HoldView> {
    let hold: Value = gate.get(&format!("v1/holds/{id}")).map_err(Error::remote)?;
    if hold["ledger"].is_null() {
        return Err(Error::input("this token is no approver's or auditor's"));
    }
    let hold: HoldView = serde_json::from_value(hold).map_err(Error::remote)?;
    match hold.state.id.0 == id {
        true => Ok(hold),
        false => Err(Error::remote(format!("the gate was asked for hold {id}, and gave another"))),
    }
}

/// All that an approver needs. Each further line of a text begins with a bar, so that none can pass for ours.
pub fn print(hold: &HoldView, out: &mut Output) {
    let state = &hold.state;
    let approvals = state.answers.iter().filter(|answer| answer.approves).count();
    out.line(format_args!(
        "Hold {}: {}, with {approvals} of {} approvals, until {}",
        state.id, state.status, state.quorum, state.expires
    ));
    let mut field = |name: &str, text: &str| {
        for (number, line) in text.split('\n').enumerate() {
            let (name, bar) = if number == 0 { (name, "") } else { ("", "| ") };
            out.line(format_args!("  {name:<9} {bar}{}", escape::exact(line)));
        }
    };
    let for_whom = hold.on_behalf_of.as_ref().map(|who| format!(", for {who:?} by its own word"));
    field(
        "Caller",
        &format!("{}{}, in trial {}", state.caller, for_whom.unwrap_or_default(), hold.trial),
    );
    field("Task", hold.task.as_deref().unwrap_or("(none on record)"));
    field("Tool", hold.call.as_ref().map_or("(the call has been erased)", |call| &call.tool));
    for (name, value) in hold.call.iter().flat_map(|call| &call.arguments) {
        match value.as_str().filter(|text| text.contains('\n')) {
            Some(text) => field("Argument", &format!("{name:?}:\n{text}")),
            None => field("Argument", &format!("{name:?}: {value}")),
        }
    }
    let reasons = hold.reasons.iter().map(ToString::to_string).chain(hold.policies.iter().cloned());
    field("Held for", &Vec::from_iter(reasons).join(", "));
    hold.provenance.iter().for_each(|sentence| field("Origin", sentence));
    for row in &hold.nearest_rows {
        let (device, patch) =
            (row.device.clone() + &row.device_pattern, row.patch.clone() + &row.patch_template);
        field(
            "Nearest",
            &format!(
                "{} ({}) has {} on {device}:\n{patch}",
                row.change_request_id, row.status, row.tool
            ),
        );
    }
    hold.nearest.iter().for_each(|miss| field("Differs", &miss.to_string()));
    if hold.rejected_before > 0 {
        field(
            "Caution",
            &format!("holds of this very call that were rejected before: {}", hold.rejected_before),
        );
    }
    if state.status == HoldStatus::Pending && approvals >= state.quorum as usize {
        field(
            "Caution",
            "it has its quorum, and the policy still asks for someone else's approval",
        );
    }
    state.answers.iter().for_each(|answer| field("Answer", &answer.to_string()));
    out.line("");
}
