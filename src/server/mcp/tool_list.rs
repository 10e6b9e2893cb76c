//! Keeping up with a server's list of tools, whatever its habits.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::message::LIST;
use super::requests::{Id, Requests};
use crate::api::Hash;
use crate::support::observer::warn;

/// How long a call waits for the list: if we have seen its tool before, and if we have not.
const WAIT_FOR_KNOWN_TOOL: Duration = Duration::from_secs(1);
const WAIT_FOR_NEW_TOOL: Duration = Duration::from_secs(20);
/// How long a list counts where the server cannot tell us that it has changed.
const LIFETIME_OF_LIST: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 1000;
/// Our own ids count down from here. Some servers take only integers, and only of 32 bits.
const FIRST_ID: i64 = i32::MAX as i64;

/// Our own request for the tools, which may take several pages.
struct Listing {
    id: Id,
    tools: Vec<Value>,
    cursors: HashSet<String>,
    since: Instant,
}

/// The pages of tools that have been passed to clients, on all connections to one server.
#[derive(Clone, Default)]
pub struct ListsShown(Arc<Mutex<Pages>>);

#[derive(Default)]
struct Pages {
    /// `None` once the server is known to have given another.
    last: Option<Hash>,
    /// Grows with each page that is not the last one again.
    count: u64,
}

impl ListsShown {
    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_shown(&self, page: &[Value]) {
        let hash = hash_of(page);
        let mut pages = self.pages();
        if pages.last.replace(hash) != Some(hash) {
            pages.count += 1;
        }
    }

    /// A trial that has only this page lacks the last one, should a client be shown that again.
    fn note_fetched(&self, page: &[Value]) {
        let hash = hash_of(page);
        self.pages().last.take_if(|last| *last != hash);
    }
}

fn hash_of(page: &[Value]) -> Hash {
    Hash::blake3(json!(page).to_string().as_bytes())
}

#[derive(Default)]
pub struct ToolList {
    pub shown: ListsShown,
    /// Without a session, a server has no way to say that its tools have changed.
    pub can_miss_changes: bool,
    /// The tools as far as we have seen them.
    tools: Option<Vec<Value>>,
    is_recorded: bool,
    /// When we asked for them, and the count of pages shown by then. `None` once they have changed.
    asked: Option<(Instant, u64)>,
    listing: Option<Listing>,
    requests_made: i64,
    /// What the client last said of itself, which newer servers want with every request.
    pub meta: Value,
}

impl ToolList {
    pub fn is_own_id(&self, id: &Id) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.id == *id)
    }

    pub fn note_change(&mut self) {
        self.asked = None;
    }

    fn note_asking(&mut self) {
        self.asked = Some((Instant::now(), self.shown.pages().count));
    }

    /// A client with no session may have read a newer list in another trial.
    fn is_fresh(&self) -> bool {
        self.asked.is_some_and(|(time, pages)| {
            !self.can_miss_changes
                || (time.elapsed() < LIFETIME_OF_LIST && pages == self.shown.pages().count)
        })
    }

    /// The request to send, if the list is stale and is not being asked for.
    pub fn refresh(&mut self, requests: &Requests) -> Option<Value> {
        if self.is_fresh() || self.listing.is_some() {
            return None;
        }
        self.note_asking();
        let (id, request) = self.request(&Value::Null, requests);
        let (tools, cursors) = Default::default();
        self.listing = Some(Listing { id, tools, cursors, since: Instant::now() });
        Some(request)
    }

    /// Whether a call of `tool` should wait for the list that is being asked for.
    pub fn is_worth_waiting_for(&self, tool: &Value) -> bool {
        let is_known = self.tools.iter().flatten().any(|known| known["name"] == *tool);
        let patience = if is_known { WAIT_FOR_KNOWN_TOOL } else { WAIT_FOR_NEW_TOOL };
        self.listing.as_ref().is_some_and(|listing| listing.since.elapsed() < patience)
    }

    pub fn is_overdue(&self) -> bool {
        self.listing.is_some()
    }

    /// Takes the answer to our own request, and gives the request for the next page if there is one.
    pub fn take_own_page(&mut self, response: &Value, requests: &Requests) -> Option<Value> {
        let mut listing = self.listing.take()?;
        let Some(page) = response["result"]["tools"].as_array() else {
            warn(format_args!("the server did not list its tools: {}", response["error"]));
            self.note_change();
            self.add(&listing.tools);
            return None;
        };
        self.shown.note_fetched(page);
        listing.tools.extend_from_slice(page);
        // A cursor that comes again would lead round and round.
        let cursor = next_cursor(&response["result"]).filter(|cursor| {
            listing.cursors.len() < MOST_PAGES && listing.cursors.insert(cursor.to_string())
        });
        let Some(cursor) = cursor else {
            self.replace(listing.tools);
            return None;
        };
        self.add(page);
        let (id, request) = self.request(cursor, requests);
        self.listing = Some(Listing { id, ..listing });
        Some(request)
    }

    /// Takes a page that the client asked for.
    pub fn take_clients_page(&mut self, result: &Value, is_first_page: bool) {
        let Some(page) = result["tools"].as_array() else { return };
        self.shown.note_shown(page);
        if is_first_page && next_cursor(result).is_none() {
            self.note_asking();
            self.replace(page.clone());
        } else {
            self.add(page);
        }
    }

    /// The tools, if they are not on record as they are now.
    pub fn unrecorded(&self) -> Option<Value> {
        self.tools.as_ref().filter(|_| !self.is_recorded).map(|tools| json!(tools))
    }

    pub fn note_recorded(&mut self) {
        self.is_recorded = true;
    }

    fn replace(&mut self, mut tools: Vec<Value>) {
        let mut seen = HashSet::new();
        // One with no name cannot be called, and must not have the whole list refused.
        tools.retain(|tool| tool["name"].is_string() && seen.insert(tool.to_string()));
        if self.tools.as_ref() != Some(&tools) {
            self.tools = Some(tools);
            self.is_recorded = false;
        }
    }

    /// Takes a part of the list, which says nothing of the other tools.
    fn add(&mut self, page: &[Value]) {
        if page.iter().all(|tool| self.tools.iter().flatten().any(|known| known == tool)) {
            return;
        }
        let mut tools = self.tools.clone().unwrap_or_default();
        tools.retain(|known| page.iter().all(|tool| tool["name"] != known["name"]));
        tools.extend_from_slice(page);
        self.replace(tools);
    }

    fn request(&mut self, cursor: &Value, requests: &Requests) -> (Id, Value) {
        let (number, id) = loop {
            let number = json!(FIRST_ID - self.requests_made);
            self.requests_made += 1;
            match Id::of(&number) {
                Some(id) if !requests.is_taken(&id) => break (number, id),
                _ => {}
            }
        };
        let mut params = json!({});
        for (key, value) in [("cursor", cursor), ("_meta", &self.meta)] {
            if !value.is_null() {
                params[key] = value.clone();
            }
        }
        (id, json!({"jsonrpc": "2.0", "id": number, "method": LIST, "params": params}))
    }
}

/// Some servers end the list with an empty cursor.
fn next_cursor(result: &Value) -> Option<&Value> {
    result.get("nextCursor").filter(|cursor| !cursor.is_null() && **cursor != "")
}
