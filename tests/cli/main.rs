//! The `gateledger` binary, run as a user runs it: real files, processes and sockets.

mod bundle;
mod check;
mod damage;
mod demo;
mod import;
mod mock;
mod paper;
mod redact;
mod replay;
mod report;
mod run;
mod sandbox;
mod servers;
mod stress;
mod witness;
