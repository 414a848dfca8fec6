//! The Redis URL, and the flags that concern Redis. No error here quotes the URL, since it may hold a
//! password.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion,
    RedisConnectionInfo, TlsCertificates,
};

/// Probes keep a NAT or a load balancer from dropping an idle connection, and find one that it has
/// dropped before a write is sent into it.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// How long data or probes may go unacknowledged. Linux's own limit is about a quarter of an hour.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_MAX: Duration = Duration::from_secs(25);

/// What a URL cannot carry.
#[derive(Default)]
pub struct Credentials {
    /// A PEM authority, which replaces the system's.
    pub authority: Option<Vec<u8>>,
    /// A PEM certificate and its key, for a Redis that asks for one.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// The URL's user and password are for the data servers. These are for the Sentinels.
    pub sentinel_user: Option<String>,
    pub sentinel_password: Option<String>,
}

pub struct Endpoint {
    pub(super) deployment: Deployment,
    /// The servers to ask first.
    pub(super) seeds: Vec<ConnectionInfo>,
    /// How to log in to a data server, at any address.
    template: ConnectionInfo,
}

#[derive(PartialEq)]
pub(super) enum Deployment {
    Single,
    Cluster,
    Sentinel { name: String },
}

impl Endpoint {
    pub fn parse(url: &str, credentials: &Credentials) -> anyhow::Result<Self> {
        let (deployment, server_urls) = split_url(url.trim())?;
        let mut seeds = Vec::new();
        for server_url in server_urls {
            seeds.push(server(&server_url, credentials)?);
        }
        let template = seeds[0].clone();
        if let Deployment::Sentinel { .. } = deployment {
            let login = sentinel_login(credentials);
            seeds = seeds.into_iter().map(|seed| seed.set_redis_settings(login.clone())).collect();
        }
        Ok(Self { deployment, seeds, template })
    }

    /// The hosts that a TLS URL gives by name, and not by IP address.
    pub(super) fn tls_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for seed in &self.seeds {
            if let ConnectionAddr::TcpTls { host, .. } = seed.addr()
                && host.parse::<IpAddr>().is_err()
                && !names.contains(host)
            {
                names.push(host.clone());
            }
        }
        names
    }

    /// A data server that another server has named.
    pub(super) fn data_server(&self, host: String, port: u16) -> ConnectionInfo {
        let address = match self.template.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        self.template.clone().set_addr(address)
    }
}

/// Says where the data is, and leaves out the user and the password.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.seeds.iter().map(|seed| seed.addr().to_string()).collect();
        let addresses = addresses.join(", ");
        let database = self.template.redis_settings().db();
        match &self.deployment {
            Deployment::Single => write!(f, "the Redis at {addresses}, database {database}"),
            Deployment::Cluster => write!(f, "the Redis Cluster at {addresses}"),
            Deployment::Sentinel { name } => {
                write!(f, "the Redis `{name}` of the Sentinels at {addresses}, database {database}")
            }
        }
    }
}

/// Turns `redis+sentinel://user:password@a:1,b:2/name/db` into an ordinary URL for each host.
fn split_url(url: &str) -> anyhow::Result<(Deployment, Vec<String>)> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (transport, variant) = scheme.split_once('+').unwrap_or((scheme, ""));
    let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (deployment, database) = match (transport, variant) {
        ("redis" | "rediss", "") | ("redis", "unix") => {
            return Ok((Deployment::Single, vec![url.to_owned()]));
        }
        ("redis" | "rediss", "cluster") => {
            ensure!(matches!(path, "" | "0"), "a Cluster has only database 0");
            (Deployment::Cluster, "")
        }
        ("redis" | "rediss", "sentinel") => {
            let (name, database) = path.split_once('/').unwrap_or((path, ""));
            ensure!(
                !name.is_empty(),
                "a Sentinel URL ends with the primary's name: host:26379/name"
            );
            (Deployment::Sentinel { name: name.to_owned() }, database)
        }
        _ => bail!(
            "a Redis URL starts with redis://, rediss://, redis+unix://, redis+cluster://, \
             redis+sentinel://, or the rediss+ form of the last two"
        ),
    };
    let urls =
        hosts.split(',').map(|host| format!("{transport}://{login}{}/{database}", host.trim()));
    Ok((deployment, urls.collect()))
}

fn server(url: &str, credentials: &Credentials) -> anyhow::Result<ConnectionInfo> {
    let mut server = url.into_connection_info().map_err(|_| {
        anyhow!(
            "the Redis URL is not valid: check host, port and database, and percent-encode the \
             password"
        )
    })?;
    if credentials.authority.is_some() || credentials.identity.is_some() {
        server = with_certificates(server, credentials)?;
    }
    // Only over RESP3 does the client report a closed connection before something is sent into it.
    let login = server.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    let server = server.set_redis_settings(login.set_skip_set_lib_name());
    Ok(server.set_tcp_settings(tcp_settings()))
}

fn tcp_settings() -> TcpSettings {
    let keepalive =
        TcpKeepalive::new().with_time(KEEPALIVE_AFTER).with_interval(KEEPALIVE_INTERVAL);
    let settings = TcpSettings::default().set_nodelay(true).set_keepalive(keepalive);
    #[cfg(target_os = "linux")]
    let settings = settings.set_user_timeout(UNACKNOWLEDGED_MAX);
    settings
}

fn with_certificates(
    server: ConnectionInfo,
    credentials: &Credentials,
) -> anyhow::Result<ConnectionInfo> {
    let identity = credentials.identity.clone();
    let certificates = TlsCertificates {
        client_tls: identity
            .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key }),
        root_cert: credentials.authority.clone(),
    };
    let client =
        Client::build_with_tls(server, certificates).context("cannot use the certificates")?;
    Ok(client.get_connection_info().clone())
}

fn sentinel_login(credentials: &Credentials) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default().set_protocol(ProtocolVersion::RESP3);
    if let Some(user) = &credentials.sentinel_user {
        login = login.set_username(user);
    }
    if let Some(password) = &credentials.sentinel_password {
        login = login.set_password(password);
    }
    login
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether replicas may answer the reads that allow it.
    pub replica_reads: bool,
    /// How many replicas must have a write before it counts as done.
    pub wait_replicas: u32,
    /// How many operations of each workload may wait for Redis at once.
    pub pending_max: usize,
    /// How long to keep sending a call that Redis turns away without running it.
    pub patience: Duration,
    /// Whether every call borrows its connection from the pool, as a job's calls do.
    pub always_pooled: bool,
}
