//! `witness serve`: a witness behind HTTP.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::signals;
use crate::api::{Witness, WitnessAnswer};
use crate::support::observer::warn;
use crate::{Error, Result};

const MAX_BODY_BYTES: usize = 32 << 10;

/// Answers until the process is asked to stop.
pub async fn serve(witness: Witness, listener: tokio::net::TcpListener) -> Result<()> {
    let app = axum::Router::new()
        .route("/add-checkpoint", axum::routing::post(add_checkpoint))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(witness));
    let served = axum::serve(listener, app).with_graceful_shutdown(signals::interruption());
    served.await.map_err(Error::io)
}

async fn add_checkpoint(State(witness): State<Arc<Witness>>, body: Bytes) -> Response {
    let answer = tokio::task::spawn_blocking(move || witness.add_checkpoint(&body)).await;
    match answer.map_err(Error::io).flatten() {
        Ok(WitnessAnswer::Cosigned(line)) => line.into_response(),
        Ok(WitnessAnswer::OtherSize(size)) => {
            let content_type = [(header::CONTENT_TYPE, "text/x.tlog.size")];
            (StatusCode::CONFLICT, content_type, format!("{size}\n")).into_response()
        }
        Ok(WitnessAnswer::Refused { status, why }) => (status, format!("{why}\n")).into_response(),
        Err(error) => {
            warn(error);
            let why = "the witness cannot read or store its state\n";
            (StatusCode::INTERNAL_SERVER_ERROR, why).into_response()
        }
    }
}
