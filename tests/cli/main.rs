//! The `gateledger` binary, run as a user runs it: real files, processes and sockets.

mod approval_versions;
mod approvals;
mod audit;
mod backup;
mod bundle;
mod check;
mod damage;
mod demo;
mod encodings;
mod exports;
mod first_library;
mod format_1;
mod gate;
mod handover;
mod import;
#[cfg(unix)]
mod jobs;
mod large;
mod library;
mod live_replay;
mod mock;
mod model_upgrade;
mod network_tools;
mod outages;
mod paper;
mod proxy;
mod received_traces;
mod redact;
mod referee;
mod replay;
mod report;
mod run;
mod sandbox;
mod serve;
mod servers;
#[cfg(unix)]
mod service;
mod side_files;
mod spans;
mod stress;
mod trials;
mod trust;
mod upgrade;
mod verify_export;
mod witness;
