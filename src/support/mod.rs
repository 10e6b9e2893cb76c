//! Small tools for every other layer: errors, reading users' files, escaping and the worker pool.
//! Nothing here knows of ledgers or agents.

pub mod codec;
pub mod durable;
pub mod error;
pub mod escape;
pub mod http;
pub mod input;
pub mod numbered;
pub mod observer;
pub mod ownership;
pub mod parallel;
pub mod plural;
pub mod socket;
pub mod ssh;
pub mod task;
pub mod watched;
pub mod word;
