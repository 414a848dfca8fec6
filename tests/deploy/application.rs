//! The application behind a gateway. It answers each request with that request's head.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

/// Returns its address. It lasts as long as the test binary.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(&stream));
        }
    });
    address
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let opening = match head.split(' ').nth(1) {
        // nginx follows this with an internal redirect. The other gateways pass it on.
        Some("/moved") => "200 OK\r\nX-Accel-Redirect: /new-place",
        Some("/chat") => "200 OK\r\nX-Tokens-Used: 30000",
        Some("/private") => "403 Forbidden",
        _ => "200 OK",
    };
    let length = head.len();
    write!(
        stream,
        "HTTP/1.1 {opening}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{head}"
    )?;
    // Closing with a body unread would reset the connection, and could take the reply with it.
    io::copy(&mut reader, &mut io::sink()).map(drop)
}
