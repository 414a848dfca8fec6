//! Opens and pools the connections to one server.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use deadpool_redis::{Connection, Manager, Pool, PoolError, Runtime};
use redis::io::AsyncDNSResolver;
use redis::{
    AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, PushInfo, PushKind, RedisFuture,
};

use super::error::Cause;

/// Independent of any request's deadline, so that a short one cannot keep a slow link from opening.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Each of the three query queues runs four at once, and so do the feeds. Drains wait for a turn.
pub const POOL_SIZE: usize = 16;

pub struct Connector {
    address: ConnectionAddr,
    /// One for each name that the server's certificate may bear, starting with its address.
    pools: Vec<Pool>,
    /// The position of the pool that last gave a connection.
    preferred: AtomicUsize,
}

impl Connector {
    /// Adds 1 to `generation` whenever the server closes a connection.
    ///
    /// A TLS server at an IP address may also prove itself by a certificate for any of `url_names`.
    /// Hosted Clusters announce addresses, while their certificates name only the URL's host.
    pub fn new(server: ConnectionInfo, url_names: &[String], generation: Arc<AtomicU64>) -> Self {
        let address = server.addr().clone();
        let config = connection_config(generation);
        let mut pools = vec![pool(server.clone(), config.clone())];
        if let ConnectionAddr::TcpTls { host, port, insecure, tls_params } = &address
            && let Ok(ip) = host.parse()
        {
            for name in url_names {
                let named = server.clone().set_addr(ConnectionAddr::TcpTls {
                    host: name.clone(),
                    port: *port,
                    insecure: *insecure,
                    tls_params: tls_params.clone(),
                });
                pools.push(pool(named, config.clone().set_dns_resolver(FixedAddress(ip))));
            }
        }
        Self { address, pools, preferred: AtomicUsize::new(0) }
    }

    pub fn close_idle(&self) {
        for pool in &self.pools {
            pool.retain(|_, _| false);
        }
    }

    pub async fn check_out(&self) -> Result<Connection, Cause> {
        let preferred = self.preferred.load(Relaxed);
        let mut failures = Vec::new();
        for position in (preferred..self.pools.len()).chain(0..preferred) {
            let error = match self.pools[position].get().await {
                Ok(connection) => {
                    self.preferred.store(position, Relaxed);
                    return Ok(connection);
                }
                Err(error) => error,
            };
            failures.push(describe(&error));
            if is_absent(&error) {
                break;
            }
        }
        failures.dedup();
        Err(Cause::unreachable(format!("{}: {}", self.address, failures.join("; "))))
    }
}

/// Leads every name to one address, so that the name serves only to check the certificate.
struct FixedAddress(IpAddr);

impl AsyncDNSResolver for FixedAddress {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        let addresses = std::iter::once(SocketAddr::new(self.0, port));
        Box::pin(async move { Ok(Box::new(addresses) as _) })
    }
}

fn connection_config(generation: Arc<AtomicU64>) -> AsyncConnectionConfig {
    let note_disconnection = move |push: PushInfo| {
        if push.kind == PushKind::Disconnection {
            generation.fetch_add(1, Relaxed);
        }
        Ok::<(), ()>(())
    };
    AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(None)
        .set_push_sender(note_disconnection)
}

fn pool(server: ConnectionInfo, config: AsyncConnectionConfig) -> Pool {
    let manager =
        Manager::new_with_config(server, config).expect("the settings are parsed already");
    Pool::builder(manager)
        .max_size(POOL_SIZE)
        .runtime(Runtime::Tokio1)
        .recycle_timeout(Some(CONNECT_TIMEOUT))
        .build()
        .expect("the pool has a runtime")
}

/// Whether nothing answers at the address, in which case another name cannot help.
fn is_absent(error: &PoolError) -> bool {
    matches!(error, PoolError::Backend(error) if error.is_connection_refusal() || error.is_timeout())
}

fn describe(error: &PoolError) -> String {
    let text = match error {
        PoolError::Backend(error) => error.to_string(),
        error => error.to_string(),
    };
    // A server that does not know `HELLO` quotes its arguments, and the password is one.
    text.split(", with args").next().unwrap_or_default().to_owned()
}
