//! Serves the page on loopback, to whoever knows its random path.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};

use crate::{Viewer, assets};

const HEAD: &str = r#"<link rel="stylesheet" href="style.css"><script type="module" src="served.js"></script>"#;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

pub struct Server {
    listener: TcpListener,
    token: String,
}

impl Server {
    /// With port zero, any free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, token })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.token))
    }

    /// Returns only on an error.
    pub fn serve(self, viewer: Viewer) -> io::Result<()> {
        let viewer = Arc::new(viewer);
        let early = Arc::clone(&viewer);
        // While the browser starts and loads the page.
        thread::spawn(move || early.prepare());
        let app = Router::new()
            .route("/{token}/", get(async || Html(assets::document(HEAD))))
            .route("/{token}/api", post(answer))
            .route("/{token}/{*path}", get(asset))
            .with_state(viewer)
            .layer(middleware::from_fn_with_state(Arc::new(self.token), guard));
        self.listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(self.listener)?, app).await })
    }
}

async fn guard(State(token): State<Arc<String>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let given = request.uri().path().split('/').nth(1).unwrap_or("");
    let mut response = if !host.is_some_and(is_loopback) {
        (StatusCode::FORBIDDEN, "ascribe answers only as 127.0.0.1 or localhost.\n").into_response()
    } else if !is_same_secret(given.as_bytes(), token.as_bytes()) {
        (StatusCode::FORBIDDEN, "Open the whole address that `ascribe view` printed.\n").into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Another name means a foreign site whose DNS points here. Any port is fine, since a tunnel has its own.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost" | "[::1]")
}

/// Takes the same time wherever they differ.
fn is_same_secret(given: &[u8], secret: &[u8]) -> bool {
    given.len() == secret.len() && given.iter().zip(secret).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

async fn asset(Path((_token, path)): Path<(String, String)>) -> Response {
    let (kind, text) = match assets::MODULES.iter().find(|(name, _)| *name == path) {
        Some(&(_, text)) => ("text/javascript; charset=utf-8", text),
        None if path == "style.css" => ("text/css; charset=utf-8", assets::STYLE),
        None => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind)], text).into_response()
}

async fn answer(State(viewer): State<Arc<Viewer>>, body: Bytes) -> Response {
    let work = move || -> Result<String, String> {
        let request = serde_json::from_slice(&body).map_err(|error| format!("bad request: {error}"))?;
        Ok(viewer.answer(request).map_err(|error| error.to_string())?.to_string())
    };
    match tokio::task::spawn_blocking(work).await {
        Ok(Ok(json)) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err(mistake)) => (StatusCode::BAD_REQUEST, mistake).into_response(),
        Err(failure) => (StatusCode::INTERNAL_SERVER_ERROR, failure.to_string()).into_response(),
    }
}
