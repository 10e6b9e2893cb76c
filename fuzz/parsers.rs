//! Fuzzes the parser that `PARSER` names, with `CORPUS` for its inputs. `fuzz/run.sh` sets both.

#![no_main]

use std::sync::LazyLock;

use gateledger::internals::fuzz::{self, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("reply") => fuzz::REPLY,
    Ok("gate") => fuzz::GATE,
    Ok("proxy") => fuzz::PROXY,
    Ok("frames") => fuzz::FRAMES,
    Ok("bundle") => fuzz::BUNDLE,
    Ok("events") => fuzz::EVENTS,
    Ok("approvals") => fuzz::APPROVALS,
    Ok("conversations") => fuzz::CONVERSATIONS,
    Ok("notes") => fuzz::NOTES,
    _ => panic!("PARSER must be reply, gate, proxy, frames, bundle, events, approvals, conversations or notes"),
});

libfuzzer_sys::fuzz_target!(
    init: TARGET.write_seeds(std::env::var("CORPUS").unwrap().as_ref()).unwrap(),
    |bytes: &[u8]| (TARGET.run)(bytes)
);
