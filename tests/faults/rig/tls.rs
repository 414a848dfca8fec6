//! A private authority, made with the `openssl` command, and one certificate from it.

use std::process::Command;

use tempfile::TempDir;

use crate::support::run;

/// The certificate is for 127.0.0.1, and serves both servers and clients.
pub struct Certificates {
    pub authority: String,
    pub certificate: String,
    pub key: String,
    _folder: TempDir,
}

impl Certificates {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let issue = |words: &str| {
            let common = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let words = common.split(' ').chain(words.split(' '));
            run(Command::new("openssl").args(words).current_dir(&folder)).ok();
        };
        issue("-subj /CN=authority -keyout ca.key -out ca.pem");
        issue(
            "-subj /CN=redis -keyout redis.key -out redis.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        );
        let path = |name| folder.path().join(name).display().to_string();
        let (authority, certificate, key) = (path("ca.pem"), path("redis.pem"), path("redis.key"));
        Self { authority, certificate, key, _folder: folder }
    }

    /// For a server that takes TLS on `port`, and asks its clients for a certificate.
    pub fn server_options<'a>(&'a self, port: &'a str) -> Vec<&'a str> {
        let options = [
            ["--tls-port", port],
            ["--tls-ca-cert-file", &self.authority],
            ["--tls-cert-file", &self.certificate],
            ["--tls-key-file", &self.key],
        ];
        options.concat()
    }

    pub fn client_flags(&self) -> [&str; 6] {
        ["--redis-ca", &self.authority, "--redis-cert", &self.certificate, "--redis-key", &self.key]
    }
}
