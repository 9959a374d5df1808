//! Ports, and HTTP to a server on this machine.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, io};

/// How long one look at a server that is starting may take.
const LOOK: Duration = Duration::from_secs(2);

pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

pub fn is_listening(port: u16) -> bool {
    let hosts: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    hosts.into_iter().any(|host| TcpStream::connect_timeout(&(host, port).into(), LOOK).is_ok())
}

/// A client that uses no proxy and follows no redirection, and to which any status is an answer.
pub fn http(limit: Duration) -> ureq::Agent {
    let settings = ureq::Agent::config_builder().proxy(None).max_redirects(0);
    let settings = settings.max_idle_connections(0).timeout_global(Some(limit));
    settings.http_status_as_error(false).build().into()
}

/// The status that a URL gives, if it answers.
pub fn status_of(url: &str) -> Option<u16> {
    http(LOOK).get(url).call().ok().map(|reply| reply.status().as_u16())
}

/// The ends of the TCP connections to a port. Linux lists one for a minute after it has closed.
pub fn connections(port: u16) -> HashSet<String> {
    let tables = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")));
    let rows = tables.iter().flatten().flat_map(|table| table.lines());
    let ends = rows.map(|row| row.split_whitespace().skip(1).take(2).collect::<Vec<_>>());
    let suffix = format!(":{port:04X}");
    ends.filter(|it| it.iter().any(|end| end.ends_with(&suffix))).map(|it| it.join(" ")).collect()
}
