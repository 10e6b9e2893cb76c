//! A running `mcp`, with the test as its client and, by way of two named pipes, as its server.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use crate::gate::TOKEN;
use crate::sandbox::Sandbox;

/// One end of the proxy.
pub struct End<W> {
    pub input: W,
    lines: Receiver<String>,
}

impl<W: Write> End<W> {
    fn new(input: W, output: impl std::io::Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        let mut read = BufReader::new(output).lines().map_while(Result::ok);
        std::thread::spawn(move || read.try_for_each(|line| sender.send(line)));
        Self { input, lines }
    }

    pub fn send(&mut self, message: impl std::fmt::Display) {
        self.input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        self.lines.recv_timeout(Duration::from_secs(60)).expect("a line was due")
    }

    #[track_caller]
    pub fn hear(&mut self) -> Value {
        self.line().parse().unwrap()
    }
}

pub struct Session {
    process: Child,
    pub client: End<ChildStdin>,
    pub server: End<File>,
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

pub fn response(id: impl Into<Value>, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "result": result})
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// `gateledger mcp` in front of a shell script.
pub fn proxy_for(sandbox: &Sandbox, options: &str, script: &str) -> Child {
    let mut command = sandbox.command(format!("mcp --trial t {options}").trim());
    command.args(["--", "sh", "-c", script]).env("GATELEDGER_TOKEN", TOKEN);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

impl Session {
    pub fn start(sandbox: &Sandbox, options: &str) -> Self {
        let up = sandbox.path("up");
        let down = sandbox.path("down");
        if !up.exists() {
            assert!(Command::new("mkfifo").args([&up, &down]).status().unwrap().success());
        }
        let mut process = proxy_for(sandbox, options, "cat down & exec cat > up");
        let server = End::new(File::create(down).unwrap(), File::open(up).unwrap());
        let client = End::new(process.stdin.take().unwrap(), process.stdout.take().unwrap());
        Self { process, client, server }
    }

    /// With the benchmark's tools listed, as a client does first.
    pub fn listed(sandbox: &Sandbox, options: &str) -> Self {
        let mut session = Self::start(sandbox, options);
        let tools = json!([{"name": "fetch_logs"}, {"name": "apply_config_change"}]);
        session.round_trip(&request("list", "tools/list", json!({})), json!({"tools": tools}));
        session
    }

    /// Sends a request that must reach the server, and a result that must reach the client.
    #[track_caller]
    pub fn round_trip(&mut self, request: &Value, result: Value) {
        self.client.send(request);
        assert_eq!(self.server.hear(), *request);
        self.pass_to_client(&response(request["id"].clone(), result));
    }

    #[track_caller]
    pub fn pass_to_client(&mut self, message: &Value) {
        self.server.send(message);
        assert_eq!(self.client.hear(), *message);
    }

    /// Sends a request that the proxy must answer itself, and gives that answer.
    #[track_caller]
    pub fn refused(&mut self, request: &Value) -> String {
        self.client.send(request);
        self.client.line()
    }

    /// Answers the proxy's own request for the tools.
    #[track_caller]
    pub fn answer_listing(&mut self, result: Value) {
        let asked = self.server.hear();
        assert_eq!((asked["method"].as_str(), asked["id"].is_i64()), (Some("tools/list"), true));
        self.server.send(response(asked["id"].clone(), result));
    }

    /// Ends both sides. Neither may have been sent more than the test has heard.
    #[track_caller]
    pub fn end(self) -> Option<i32> {
        let Self { mut process, client, server } = self;
        drop(client.input);
        assert_eq!(server.lines.iter().collect::<Vec<_>>(), [""; 0]);
        drop(server.input);
        assert_eq!(client.lines.iter().collect::<Vec<_>>(), [""; 0]);
        process.wait().unwrap().code()
    }
}
