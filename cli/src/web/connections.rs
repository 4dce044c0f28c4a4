//! Accepts connections so that slow or idle ones cannot keep others out.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// Well under the usual limit of 1024 descriptors.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_WORKERS: usize = 8;
/// For a request's head, idle time before it included, and again for its body.
pub const READ_TIME: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(1);

/// Whether a connection has shown the token. Each of its requests carries this.
#[derive(Clone, Default)]
pub struct Standing(Arc<AtomicBool>);

impl Standing {
    pub fn trust(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_trusted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Returns only if it cannot start.
pub fn serve(listener: std::net::TcpListener, router: Router) -> io::Error {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(MAX_WORKERS).build();
    let Err(error) = runtime.and_then(|runtime| runtime.block_on(accept(listener, router)));
    error
}

async fn accept(listener: std::net::TcpListener, router: Router) -> io::Result<std::convert::Infallible> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut open: Vec<(Standing, JoinHandle<()>)> = Vec::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|(_, task)| !task.is_finished());
        // An error most likely means that descriptors ran out.
        if open.len() >= MAX_CONNECTIONS || (accepted.is_err() && !open.is_empty()) {
            let oldest_stranger = open.iter().position(|(standing, _)| !standing.is_trusted());
            open.remove(oldest_stranger.unwrap_or(0)).1.abort();
        }
        let Ok((stream, _)) = accepted else {
            sleep(Duration::from_millis(5)).await;
            continue;
        };
        let standing = Standing::default();
        open.push((standing.clone(), tokio::spawn(converse(stream, router.clone(), standing))));
        // A newcomer gets to speak before a flood behind it can push it out.
        tokio::task::yield_now().await;
    }
}

async fn converse(mut stream: TcpStream, router: Router, standing: Standing) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(standing.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIME).max_buf_size(MAX_HEAD_BYTES);
    // A broken connection concerns its client alone.
    let _ = http.serve_connection(TokioIo::new(&mut stream), service).await;
    let _ = timeout(LINGER, discard_input(&stream)).await;
}

/// Closing with input unread resets the connection, and the client would lose its 413.
async fn discard_input(stream: &TcpStream) -> io::Result<()> {
    loop {
        stream.readable().await?;
        match stream.try_read(&mut [0; 16 << 10]) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => tokio::task::yield_now().await,
        }
    }
}
