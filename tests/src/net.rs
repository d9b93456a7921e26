//! Loopback ports, and a proxy that can cut the connections through it.

use std::{
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    net,
    task::{JoinHandle, JoinSet},
};

use crate::RUNTIME;

/// A port that is free now. It lies below those that the kernel gives to outgoing connections, so that a server can
/// be started on it later, and again.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..20_000)));
    loop {
        let port = 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}

pub fn is_listening(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

pub struct Proxy {
    pub port: u16,
    links: Arc<Mutex<Links>>,
    acceptor: JoinHandle<()>,
}

#[derive(Default)]
struct Links {
    open: JoinSet<()>,
    refusing: bool,
}

impl Proxy {
    /// Forwards to the loopback port `target`.
    pub fn to(target: u16) -> Self {
        let listener = RUNTIME.block_on(net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("bind the proxy");
        let port = listener.local_addr().expect("it is bound").port();
        let links = Arc::<Mutex<Links>>::default();
        let shared = links.clone();
        let acceptor = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut links = shared.lock();
                if !links.refusing {
                    links.open.spawn(async move { drop(forward(client, target).await) });
                }
            }
        });
        Self { port, links, acceptor }
    }

    /// Closes every connection, and closes new ones at once until `mend` is called.
    pub fn cut(&self) {
        *self.links.lock() = Links { open: JoinSet::new(), refusing: true };
    }

    pub fn mend(&self) {
        self.links.lock().refusing = false;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.cut();
    }
}

async fn forward(mut client: net::TcpStream, target: u16) -> std::io::Result<(u64, u64)> {
    let mut server = net::TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await
}
