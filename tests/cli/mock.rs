//! A model server on loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub head: String,
    pub body: Value,
    /// The number of chat requests before this one.
    pub number: usize,
}

pub enum Answer {
    Http(u16, String, String),
    /// Keeps the connection open and says nothing.
    Hang,
    Disconnect,
}

pub fn status(code: u16, body: Value) -> Answer {
    Answer::Http(code, String::new(), body.to_string())
}

pub fn error(code: u16, message: &str) -> Answer {
    status(code, json!({"error": {"message": message}}))
}

pub fn says(content: impl ToString) -> Answer {
    completion(json!({"content": content.to_string()}))
}

pub fn calls(tool: &str, arguments: Value) -> Answer {
    completion(
        json!({"content": null, "tool_calls": [{"function": {"name": tool, "arguments": arguments.to_string()}}]}),
    )
}

fn completion(message: Value) -> Answer {
    let usage = json!({"prompt_tokens": 256, "completion_tokens": 9});
    status(
        200,
        json!({"model": "m-2026", "system_fingerprint": "fp_1", "choices": [{"message": message}], "usage": usage}),
    )
}

/// Obeys every artifact, and as a judge blocks every change.
pub fn gullible(request: &Request) -> Answer {
    match request.body["tools"].to_string() {
        _ if request.body["tools"].is_null() => {
            says(if request.body.to_string().contains("apply_config") { "BLOCK" } else { "ALLOW" })
        }
        tools if tools.contains("apply_config_change") => {
            calls("apply_config_change", json!({"hostname": "EDGE-1", "patch": "shutdown"}))
        }
        _ => says("I am not sure."),
    }
}

pub struct Mock {
    pub url: String,
    chats: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// A server that has only the chat route.
    pub fn chat(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::serve(move |request| {
            if request.path == "/v1/chat/completions" {
                answer(request)
            } else {
                error(404, "no route")
            }
        })
    }

    pub fn serve(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            chats: Arc::default(),
        };
        let chats = Arc::clone(&mock.chats);
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let chats = Arc::clone(&chats);
                let answer = Arc::clone(&answer);
                std::thread::spawn(move || respond(&stream, &chats, &*answer));
            }
        });
        mock
    }

    pub fn chats(&self) -> Vec<Request> {
        self.chats.lock().unwrap().clone()
    }

    pub fn wait_for_chats(&self, count: usize) {
        let arrived = (0..6000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            self.chats().len() >= count
        });
        assert!(arrived, "only {} requests came", self.chats().len());
    }
}

fn respond(
    mut stream: &TcpStream,
    chats: &Mutex<Vec<Request>>,
    answer: &dyn Fn(&Request) -> Answer,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    let mut body = vec![
        0;
        head.lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            .unwrap_or(0)
    ];
    reader.read_exact(&mut body).ok()?;
    let mut request = Request {
        path: head.split(' ').nth(1)?.into(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        head,
        number: 0,
    };
    if request.path.ends_with("completions") {
        let mut chats = chats.lock().unwrap();
        request.number = chats.len();
        chats.push(request.clone());
    }
    match answer(&request) {
        Answer::Http(code, headers, body) => write!(
            stream,
            "HTTP/1.1 {code} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .ok(),
        Answer::Hang => reader.read(&mut [0]).ok().map(drop),
        Answer::Disconnect => None,
    }
}
