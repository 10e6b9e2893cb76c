//! What the requests of one session with the server share.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use http_body_util::Full;
use hyper::body::Bytes;
use reqwest::{Body, Method, RequestBuilder, Url};
use serde_json::Value;

use crate::server::mcp::headers;
use crate::server::mcp::message::CALL;
use crate::server::mcp::pipes::{Inlet, Outgoing};

pub struct Link {
    pub url: Url,
    pub token: Option<String>,
    pub client: reqwest::Client,
    pub inlet: Inlet,
    pub agreed: Mutex<Agreed>,
}

/// What the server has told us.
#[derive(Default)]
pub struct Agreed {
    pub session: Option<Vec<u8>>,
    /// From its answer to `initialize`. A revision without sessions has none.
    pub revision: Option<String>,
    /// Each tool's schema, which may ask for headers.
    pub schemas: HashMap<String, Value>,
}

impl Link {
    pub fn agreed(&self) -> MutexGuard<'_, Agreed> {
        self.agreed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A request within the session, if there is one. No header of the client's is passed on.
    pub fn request(&self, method: Method) -> RequestBuilder {
        let mut request = self.client.request(method, self.url.clone());
        request = request.header("accept", "application/json, text/event-stream");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let agreed = self.agreed();
        if let Some(session) = &agreed.session {
            request = request.header(headers::SESSION, session.as_slice());
        }
        if let Some(revision) = &agreed.revision {
            request = request.header(headers::VERSION, revision);
        }
        request
    }

    /// `line` is `message` as it is to be sent. It is dropped once it has been.
    pub fn post(&self, message: &Value, line: Outgoing) -> RequestBuilder {
        let mut request = self.request(Method::POST).header("content-type", "application/json");
        let agreed = self.agreed();
        if let Some(revision) = headers::own_revision(message).filter(|_| agreed.revision.is_none())
        {
            let method = message["method"].as_str().unwrap_or_default();
            request = request.header(headers::VERSION, revision).header(headers::METHOD, method);
            let name = headers::name_in(message);
            if let Some(name) = name {
                request = request.header(headers::NAME, headers::encoded(name));
            }
            if let Some(schema) =
                name.and_then(|name| agreed.schemas.get(name)).filter(|_| method == CALL)
            {
                for (name, value) in headers::of_arguments(schema, &message["params"]["arguments"])
                {
                    request = request.header(name, value);
                }
            }
        }
        request.body(Body::wrap(Full::new(Bytes::from_owner(line))))
    }
}
