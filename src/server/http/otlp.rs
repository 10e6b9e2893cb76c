//! OTLP over HTTP: the bodies of its requests and of its answers.

use std::io::Read;

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use serde_json::json;

use crate::api::wire::{GateResult, Refusal};
use crate::api::{Receipt, Signal, WireFormat};

pub const TRACES: &str = "/v1/traces";
pub const LOGS: &str = "/v1/logs";

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// `google.rpc.Status`, of which OTLP uses only the message.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> String {
    let value = headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
    String::from_utf8_lossy(value).to_ascii_lowercase()
}

pub fn wire_format(headers: &HeaderMap) -> GateResult<WireFormat> {
    match header_text(headers, header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim() {
        PROTOBUF => Ok(WireFormat::Protobuf),
        JSON => Ok(WireFormat::Json),
        _ => Err(Refusal::new(
            Refusal::UNSUPPORTED,
            format!("the Content-Type must be {PROTOBUF} or {JSON}"),
        )),
    }
}

pub fn too_large(most_bytes: usize) -> Refusal {
    Refusal::new(
        Refusal::TOO_LARGE,
        format!("the body is over {most_bytes} bytes, which --max-otlp-body sets"),
    )
}

/// The limit holds for the unpacked body too.
pub fn unpacked(headers: &HeaderMap, body: Vec<u8>, most_bytes: usize) -> GateResult<Vec<u8>> {
    let decoder: Box<dyn Read> = match header_text(headers, header::CONTENT_ENCODING).trim() {
        "" | "identity" | "none" => return Ok(body),
        "gzip" => Box::new(MultiGzDecoder::new(&body[..])),
        "deflate" => Box::new(ZlibDecoder::new(&body[..])),
        _ => {
            return Err(Refusal::new(
                Refusal::UNSUPPORTED,
                "the Content-Encoding must be gzip or deflate, or none",
            ));
        }
    };
    let mut unpacked = Vec::new();
    match decoder.take(most_bytes as u64 + 1).read_to_end(&mut unpacked) {
        Ok(length) if length > most_bytes => Err(too_large(most_bytes)),
        Ok(_) => Ok(unpacked),
        Err(cause) => {
            Err(Refusal::new(Refusal::BAD_REQUEST, format!("the body cannot be unpacked: {cause}")))
        }
    }
}

pub fn success(signal: Signal, format: WireFormat, receipt: Receipt) -> Response {
    let Receipt { rejected, cause, .. } = receipt;
    match (format, cause) {
        // The answers for spans and for logs are the same bytes.
        (WireFormat::Protobuf, cause) => {
            let partial = |error_message| ExportTracePartialSuccess {
                rejected_spans: rejected.cast_signed(),
                error_message,
            };
            let answer = ExportTraceServiceResponse { partial_success: cause.map(partial) };
            body(format, answer.encode_to_vec())
        }
        (WireFormat::Json, None) => body(format, "{}".into()),
        (WireFormat::Json, Some(cause)) => {
            let key = if signal == Signal::Traces { "rejectedSpans" } else { "rejectedLogRecords" };
            let answer =
                json!({"partialSuccess": {key: rejected.to_string(), "errorMessage": cause}});
            body(format, answer.to_string().into())
        }
    }
}

/// The refusal with its status and its headers, and a body in the encoding of the request.
pub fn failure(request: &HeaderMap, refusal: Refusal) -> Response {
    let format = wire_format(request).unwrap_or(WireFormat::Json);
    let message = refusal.cause.clone();
    let status = match format {
        WireFormat::Protobuf => Status { message }.encode_to_vec(),
        WireFormat::Json => json!({"message": message}).to_string().into(),
    };
    let (head, _) = refusal.into_response().into_parts();
    let mut response = body(format, status);
    *response.status_mut() = head.status;
    for name in [header::WWW_AUTHENTICATE, header::RETRY_AFTER] {
        response.headers_mut().extend(head.headers.get(&name).cloned().map(|value| (name, value)));
    }
    response
}

fn body(format: WireFormat, bytes: Vec<u8>) -> Response {
    let content_type = if format == WireFormat::Protobuf { PROTOBUF } else { JSON };
    ([(header::CONTENT_TYPE, content_type)], bytes).into_response()
}
