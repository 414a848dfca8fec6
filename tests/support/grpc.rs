//! A gRPC client that sends whatever bytes it is given, on one connection.

use bytes::{BufMut, Bytes};
use h2::client::{ResponseFuture, SendRequest};
use prost::encoding::{bytes as bytes_field, uint32};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

pub const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

/// A field that holds text, bytes or a message.
pub fn field(tag: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes_field::encode(tag, &content.as_ref().to_vec(), &mut encoded);
    encoded
}

pub fn number_field(tag: u32, number: u32) -> Vec<u8> {
    let mut encoded = Vec::new();
    uint32::encode(tag, &number, &mut encoded);
    encoded
}

/// A descriptor of one entry. More fields may be appended.
pub fn descriptor(key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    field(1, [field(1, key), field(2, value)].concat())
}

pub fn request(domain: &str, descriptors: &[Vec<u8>]) -> Vec<u8> {
    let descriptors = descriptors.iter().flat_map(|descriptor| field(2, descriptor));
    field(1, domain).into_iter().chain(descriptors).collect()
}

#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Bytes>,
    pub metadata: Vec<(&'static str, &'static str)>,
}

pub struct Outcome {
    /// The gRPC status, where 0 is a success.
    pub code: u8,
    pub cause: String,
    pub messages: Vec<Bytes>,
}

impl Channel {
    pub async fn open(address: &str) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        // With the default window, many replies at once come in frames so small that h2 hangs up.
        let handshake =
            h2::client::Builder::new().initial_connection_window_size(1 << 24).handshake(stream);
        let (sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        Self { sender, metadata: Vec::new() }
    }

    pub async fn call(&self, method: &str, message: &[u8]) -> Outcome {
        Outcome::of(self.send(method, message).await).await
    }

    pub async fn send(&self, method: &str, message: &[u8]) -> ResponseFuture {
        let mut head = axum::http::Request::post(format!("http://tallybit{method}"));
        for &(name, value) in [("content-type", "application/grpc")].iter().chain(&self.metadata) {
            head = head.header(name, value);
        }
        let mut frame = vec![0];
        frame.put_u32(message.len() as u32);
        frame.extend(message);

        let mut sender = self.sender.clone().ready().await.unwrap();
        let (response, mut stream) = sender.send_request(head.body(()).unwrap(), false).unwrap();
        // The server may have answered already.
        let _ = stream.send_data(frame.into(), true);
        response
    }
}

impl Outcome {
    /// Waits for the end of the call.
    pub async fn of(response: ResponseFuture) -> Self {
        let (head, mut body) = response.await.unwrap().into_parts();
        let mut bytes = Vec::new();
        let mut trailers = head.headers;
        if !trailers.contains_key("grpc-status") {
            while let Some(data) = body.data().await.transpose().unwrap() {
                body.flow_control().release_capacity(data.len()).unwrap();
                bytes.extend(data);
            }
            trailers = body.trailers().await.unwrap().unwrap();
        }

        let mut rest = Bytes::from(bytes);
        let mut messages = Vec::new();
        while let Some(&[_, length @ ..]) = rest.first_chunk::<5>() {
            messages.push(rest.split_to(5 + u32::from_be_bytes(length) as usize).slice(5..));
        }
        let text = |name| trailers.get(name).map_or("", |value| value.to_str().unwrap());
        let cause = percent_encoding::percent_decode_str(text("grpc-message")).decode_utf8_lossy();
        Self { code: text("grpc-status").parse().unwrap(), cause: cause.into(), messages }
    }
}

/// A channel for tests that are not asynchronous.
pub struct GrpcClient {
    pub channel: Channel,
    pub runtime: Runtime,
}

impl GrpcClient {
    pub fn new(address: &str) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { channel: runtime.block_on(Channel::open(address)), runtime }
    }

    pub fn call(&self, method: &str, message: &[u8]) -> Outcome {
        self.runtime.block_on(self.channel.call(method, message))
    }
}
